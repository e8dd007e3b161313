// The extension's own copy of the server: a Python environment made from the wheel that the .vsix carries.
// Each wheel has its own folder, which counts only once it is marked complete.
import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { inEnvironment, isProgram, named, onPath } from "./programs";

const COMPLETE = "complete";
const PREFIX = "server-";
const PYTHONS = ["python3", "python", "python3.14", "python3.13", "python3.12", "python3.11", "py"];
const IS_RECENT = "import sys; sys.exit(sys.version_info < (3, 11))";
const LINES_QUOTED = 8;

export class Installation {
  constructor(
    private readonly dist: string,
    private readonly storage: string,
  ) {}

  async program(): Promise<string | undefined> {
    const { folder } = await this.places();
    const program = inEnvironment(folder, "zagent-lsp");
    return existsSync(join(folder, COMPLETE)) && isProgram(program) ? program : undefined;
  }

  /** Those of any version of the extension. */
  async copies(): Promise<string[]> {
    const names = await readdir(this.storage).catch(() => []);
    const folders = names.filter((name) => name.startsWith(PREFIX)).map((name) => join(this.storage, name));
    return folders.filter((folder) => existsSync(join(folder, COMPLETE)));
  }

  async install(chosenPython: string | undefined, say: (line: string) => void): Promise<void> {
    const { wheel, folder } = await this.places();
    const [python, wanted] = [inEnvironment(folder, "python"), `${wheel}[anthropic]`];
    const uv = chosenPython ? undefined : onPath("uv");
    await mkdir(this.storage, { recursive: true });
    await rm(folder, { recursive: true, force: true });
    if (uv) {
      await this.run(uv, ["venv", "--no-project", "--python", ">=3.11", folder], say);
      await this.run(uv, ["pip", "install", "--compile-bytecode", "--python", python, wanted], say);
    } else {
      await this.run(await this.findPython(chosenPython), ["-m", "venv", folder], say);
      await this.run(python, ["-m", "pip", "install", "--disable-pip-version-check", "--no-input", wanted], say);
    }
    const older = await this.copies();
    await writeFile(join(folder, COMPLETE), "");
    // On Windows, a copy that another window still runs cannot be removed. The next update takes it.
    await Promise.allSettled(older.map((each) => rm(each, { recursive: true })));
  }

  private async places(): Promise<{ wheel: string; folder: string }> {
    const name = (await readdir(this.dist)).find((each) => each.endsWith(".whl"));
    if (!name) throw new Error("This build carries no server. Set zagent.server.path, or run `npm run package`.");
    const wheel = join(this.dist, name);
    const digest = createHash("sha256").update(await readFile(wheel));
    return { wheel, folder: join(this.storage, PREFIX + digest.digest("hex").slice(0, 12)) };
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
