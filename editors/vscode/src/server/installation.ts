// The extension's own copy of the server: a Python environment made from the wheel that the .vsix carries.
// All editor windows share the storage, so each installation has its own folder. A folder is used only once it is
// marked complete, and is removed only when no window has started it for a week.
import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, statSync } from "node:fs";
import { mkdir, mkdtemp, readdir, readFile, rm, utimes, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { findOnPath, isProgram, programFromSetting, venvProgram } from "./programs";

const COMPLETE = "complete";
const PREFIX = "server-";
const PYTHONS = ["python3", "python", "python3.14", "python3.13", "python3.12", "python3.11", "py"];
const IS_RECENT = "import sys; sys.exit(sys.version_info < (3, 11))";
const PIP_FLAGS = ["--disable-pip-version-check", "--no-input", "--progress-bar", "off"];
const LINES_QUOTED = 8;
const UNUSED_MS = 7 * 24 * 60 * 60 * 1000;

const programIn = (folder: string) => venvProgram(folder, "zagent-lsp");
const lastUsed = (folder: string) => statSync(folder, { throwIfNoEntry: false })?.mtimeMs ?? 0;

/** Installs the bundled server, and finds the installed copy. */
export class Installation {
  constructor(
    private readonly dist: string,
    private readonly storage: string,
  ) {}

  /** Whether any version of the extension has installed a copy. */
  async exists(): Promise<boolean> {
    return (await this.folders()).some((folder) => existsSync(join(folder, COMPLETE)));
  }

  /** The program of this version's copy. Marks that copy as used, and removes unused ones. */
  async program(): Promise<string | undefined> {
    const [{ stem }, folders] = [await this.paths(), await this.folders()];
    const works = (folder: string) => existsSync(join(folder, COMPLETE)) && isProgram(programIn(folder));
    const [chosen] = folders
      .filter((folder) => folder.startsWith(stem) && works(folder))
      .sort((a, b) => lastUsed(b) - lastUsed(a));
    if (!chosen) return undefined;
    await utimes(chosen, new Date(), new Date());
    const unused = folders.filter((folder) => Date.now() - lastUsed(folder) > UNUSED_MS);
    await Promise.allSettled(unused.map((folder) => rm(folder, { recursive: true })));
    return programIn(chosen);
  }

  async install(chosenPython: string | undefined, onOutput: (line: string) => void): Promise<void> {
    const { wheel, stem } = await this.paths();
    await mkdir(this.storage, { recursive: true });
    const folder = await mkdtemp(stem);
    const python = venvProgram(folder, "python");
    const uv = chosenPython ? undefined : findOnPath("uv");
    try {
      if (uv) {
        await this.run(uv, ["venv", "--no-project", "--python", ">=3.11", folder], onOutput);
        await this.run(uv, ["pip", "install", "--compile-bytecode", "--python", python, wheel], onOutput);
      } else {
        await this.run(await this.findPython(chosenPython), ["-m", "venv", folder], onOutput);
        await this.run(python, ["-m", "pip", "install", ...PIP_FLAGS, wheel], onOutput);
      }
    } catch (error) {
      await rm(folder, { recursive: true, force: true });
      throw error;
    }
    await writeFile(join(folder, COMPLETE), "");
  }

  private async folders(): Promise<string[]> {
    const names = await readdir(this.storage).catch(() => []);
    return names.filter((name) => name.startsWith(PREFIX)).map((name) => join(this.storage, name));
  }

  /** The folders of that wheel start with `stem`. */
  private async paths(): Promise<{ wheel: string; stem: string }> {
    const name = (await readdir(this.dist)).find((file) => file.endsWith(".whl"));
    if (!name) throw new Error("This build carries no server. Set zagent.server.path, or run `npm run package`.");
    const wheel = join(this.dist, name);
    const digest = createHash("sha256").update(await readFile(wheel));
    return { wheel, stem: join(this.storage, `${PREFIX}${digest.digest("hex").slice(0, 8)}-`) };
  }

  private async findPython(chosen: string | undefined): Promise<string> {
    const candidates = chosen
      ? [programFromSetting("server.python", chosen)]
      : PYTHONS.flatMap((name) => findOnPath(name) ?? []);
    for (const python of candidates) {
      const [check] = await Promise.allSettled([this.run(python, ["-c", IS_RECENT], () => {})]);
      if (check.status === "fulfilled") return python;
    }
    throw new Error("The server needs Python 3.11 or later. Install Python or uv, or set zagent.server.python.");
  }

  private run(program: string, args: string[], onOutput: (line: string) => void): Promise<void> {
    return new Promise((resolve, reject) => {
      const child = spawn(program, args, { cwd: this.storage, stdio: ["ignore", "pipe", "pipe"], windowsHide: true });
      const lines: string[] = [];
      for (const input of [child.stdout, child.stderr]) {
        createInterface({ input }).on("line", (line) => {
          lines.push(line);
          onOutput(line);
        });
      }
      child.on("error", reject);
      child.on("close", (code) => {
        if (code === 0) resolve();
        else reject(new Error(`The installation failed:\n${lines.slice(-LINES_QUOTED).join("\n")}`));
      });
    });
  }
}
