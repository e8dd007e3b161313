// Builds the server's wheel into dist/, with whichever builder is at hand.
import { spawnSync } from "node:child_process";
import { resolve } from "node:path";

const dist = resolve("dist");
const pythons = process.env.PYTHON ? [process.env.PYTHON] : ["python3", "python"];
const builders = [
  ...pythons.map((python) => [python, "-m", "hatchling", "build", "-t", "wheel", "-d", dist]),
  ["uv", "build", "--wheel", "--no-create-gitignore", "--out-dir", dist],
  ...pythons.map((python) => [python, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", dist, "."]),
];

const failures = [];
for (const [program, ...args] of builders) {
  const result = spawnSync(program, args, { cwd: "../..", encoding: "utf8" });
  if (result.status === 0) process.exit(0);
  failures.push(`${program} ${args.join(" ")}\n${result.error?.message ?? result.stderr}`);
}
console.error(`${failures.join("\n")}\nThe wheel was not built. It needs uv, or Python 3.11 or later with pip.`);
process.exit(1);
