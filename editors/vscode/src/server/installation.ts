// The extension's own copy of the server: a Python environment made from the wheel that the .vsix carries.
// Windows share the storage. So each installation has a folder of its own, which counts only once it is marked
// complete, and which is removed only when no window has started it for a while.
import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, statSync } from "node:fs";
import { mkdir, mkdtemp, readdir, readFile, rm, utimes, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { inEnvironment, isProgram, named, onPath } from "./programs";

const COMPLETE = "complete";
const PREFIX = "server-";
const PYTHONS = ["python3", "python", "python3.14", "python3.13", "python3.12", "python3.11", "py"];
const IS_RECENT = "import sys; sys.exit(sys.version_info < (3, 11))";
const LINES_QUOTED = 8;
const UNUSED_MS = 7 * 24 * 60 * 60 * 1000;

const programIn = (folder: string) => inEnvironment(folder, "zagent-lsp");
const lastUse = (folder: string) => statSync(folder, { throwIfNoEntry: false })?.mtimeMs ?? 0;

export class Installation {
  constructor(
    private readonly dist: string,
    private readonly storage: string,
  ) {}

  /** Whether any version of the extension has installed a copy. */
  async wasMade(): Promise<boolean> {
    return (await this.folders()).some((folder) => existsSync(join(folder, COMPLETE)));
  }

  /** The program of this version's copy, which thereby counts as used. */
  async take(): Promise<string | undefined> {
    const [{ stem }, folders] = [await this.places(), await this.folders()];
    const works = (folder: string) => existsSync(join(folder, COMPLETE)) && isProgram(programIn(folder));
    const [chosen] = folders
      .filter((each) => each.startsWith(stem) && works(each))
      .sort((a, b) => lastUse(b) - lastUse(a));
    if (!chosen) return undefined;
    await utimes(chosen, new Date(), new Date());
    const unused = folders.filter((each) => Date.now() - lastUse(each) > UNUSED_MS);
    await Promise.allSettled(unused.map((each) => rm(each, { recursive: true })));
    return programIn(chosen);
  }

  async install(chosenPython: string | undefined, say: (line: string) => void): Promise<void> {
    const { wheel, stem } = await this.places();
    await mkdir(this.storage, { recursive: true });
    const folder = await mkdtemp(stem);
    const [python, wanted] = [inEnvironment(folder, "python"), `${wheel}[anthropic]`];
    const uv = chosenPython ? undefined : onPath("uv");
    try {
      if (uv) {
        await this.run(uv, ["venv", "--no-project", "--python", ">=3.11", folder], say);
        await this.run(uv, ["pip", "install", "--compile-bytecode", "--python", python, wanted], say);
      } else {
        await this.run(await this.findPython(chosenPython), ["-m", "venv", folder], say);
        await this.run(python, ["-m", "pip", "install", "--disable-pip-version-check", "--no-input", wanted], say);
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
  private async places(): Promise<{ wheel: string; stem: string }> {
    const name = (await readdir(this.dist)).find((each) => each.endsWith(".whl"));
    if (!name) throw new Error("This build carries no server. Set zagent.server.path, or run `npm run package`.");
    const wheel = join(this.dist, name);
    const digest = createHash("sha256").update(await readFile(wheel));
    return { wheel, stem: join(this.storage, `${PREFIX}${digest.digest("hex").slice(0, 8)}-`) };
  }

  private async findPython(chosen: string | undefined): Promise<string> {
    const candidates = chosen ? [named("server.python", chosen)] : PYTHONS.flatMap((name) => onPath(name) ?? []);
    for (const python of candidates) {
      const [check] = await Promise.allSettled([this.run(python, ["-c", IS_RECENT], () => {})]);
      if (check.status === "fulfilled") return python;
    }
    throw new Error("The server needs Python 3.11 or later. Install Python or uv, or set zagent.server.python.");
  }

  private run(program: string, args: string[], say: (line: string) => void): Promise<void> {
    return new Promise((resolve, reject) => {
      const child = spawn(program, args, { cwd: this.storage, stdio: ["ignore", "pipe", "pipe"], windowsHide: true });
      const lines: string[] = [];
      for (const input of [child.stdout, child.stderr]) {
        createInterface({ input }).on("line", (line) => {
          lines.push(line);
          say(line);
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
