// Finds programs. All that differs between Windows and the rest is here, and no search looks in the current folder.
import { accessSync, constants, statSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, isAbsolute, join } from "node:path";

const WINDOWS = process.platform === "win32";
const executable = (name: string) => (WINDOWS ? `${name}.exe` : name);

export const expandHome = (path: string): string => path.replace(/^~(?=[\\/])/, homedir);

export const venvProgram = (folder: string, name: string): string =>
  join(folder, WINDOWS ? "Scripts" : "bin", executable(name));

/** An editor that was started from a launcher often lacks the folder that pipx and uv install into. */
export function findOnPath(name: string, path = process.env.PATH ?? ""): string | undefined {
  const folders = [...path.split(delimiter), join(homedir(), ".local", "bin")].filter((folder) => isAbsolute(folder));
  return folders.map((folder) => join(folder, executable(name))).find(isProgram);
}

/** The program that a setting names. */
export function programFromSetting(setting: string, value: unknown): string {
  const path = expandHome(String(value).trim());
  const found = isAbsolute(path) ? path : /[\\/]/.test(path) ? undefined : findOnPath(path);
  if (found && isProgram(found)) return found;
  throw new Error(
    `The setting zagent.${setting} is “${value}”, which is no program. Give an absolute path, or clear it.`,
  );
}

export function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}
