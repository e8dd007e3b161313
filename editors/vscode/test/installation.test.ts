import assert from "node:assert/strict";
import { existsSync, mkdirSync, mkdtempSync, readdirSync, rmSync, utimesSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, relative } from "node:path";
import { type TestContext, test } from "node:test";
import { Installation } from "../src/server/installation";
import { findOnPath, programFromSetting } from "../src/server/programs";

const POSIX = { skip: process.platform === "win32" };

/** A stand-in for Python, whose `pip install` does what `install` says. */
function scratch(context: TestContext, install: string) {
  const folder = mkdtempSync(join(tmpdir(), "zagent-"));
  context.after(() => rmSync(folder, { recursive: true }));
  const [python, wheel] = [join(folder, "stand-in"), join(folder, "dist", "server.whl")];
  mkdirSync(join(folder, "dist"));
  writeFileSync(wheel, "one");
  const script = `case $2 in venv) mkdir -p "$3/bin"; cp "$0" "$3/bin/python";; pip) ${install};; esac`;
  writeFileSync(python, `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  return { folder, python, wheel, installation: new Installation(join(folder, "dist"), join(folder, "storage")) };
}

const SUCCEED = 'cp "$0" "$(dirname "$0")/zagent-lsp"';

const quiet = () => {};

test("a new wheel gets a new copy, and the old one goes once no window uses it", POSIX, async (context) => {
  const { python, wheel, installation } = scratch(context, SUCCEED);
  await installation.install(python, quiet);
  const old = (await installation.program()) ?? "";
  writeFileSync(wheel, "two");
  assert.deepEqual([await installation.exists(), await installation.program()], [true, undefined]);
  await installation.install(python, quiet);
  const fresh = (await installation.program()) ?? "";
  assert.ok(existsSync(old));
  for (const program of [old, fresh]) utimesSync(join(program, "../.."), 0, 0);
  assert.deepEqual([await installation.program(), existsSync(fresh), existsSync(old)], [fresh, true, false]);
});

test("two windows install at once, and neither disturbs the other", POSIX, async (context) => {
  const { python, installation } = scratch(context, `mkdir "$0.alone" && ${SUCCEED}`);
  await Promise.all([installation.install(python, quiet), installation.install(python, quiet)]);
  assert.ok(await installation.program());
});

test("a failed installation gives its cause, and leaves the working copy and nothing else", POSIX, async (context) => {
  const { folder, python, installation } = scratch(context, `${SUCCEED}; ! cat ../offline`);
  await installation.install(python, quiet);
  const working = await installation.program();
  writeFileSync(join(folder, "offline"), "no network");
  await assert.rejects(installation.install(python, quiet), /no network/);
  assert.ok(working);
  assert.deepEqual([await installation.program(), readdirSync(join(folder, "storage")).length], [working, 1]);
});

test("pip draws no progress bar, which would be all that the view's one line shows", POSIX, async (context) => {
  const pip = `echo Downloading; case "$*" in *"--progress-bar off"*) ;; *) echo ━━━━;; esac; ${SUCCEED}`;
  const { python, installation } = scratch(context, pip);
  const lines: string[] = [];
  await installation.install(python, (line) => lines.push(line));
  assert.deepEqual(lines, ["Downloading"]);
});

test("no program is taken from a relative path", POSIX, (context) => {
  const { folder, python } = scratch(context, "");
  assert.equal(findOnPath("stand-in", folder), python);
  assert.equal(findOnPath("stand-in", relative(".", folder)), undefined);
  assert.throws(() => programFromSetting("server.path", relative(".", python)), /zagent.server.path.*absolute path/);
});
