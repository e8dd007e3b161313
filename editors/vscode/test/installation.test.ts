import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, relative } from "node:path";
import { type TestContext, test } from "node:test";
import { Installation } from "../src/server/installation";
import { named, onPath } from "../src/server/programs";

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

test("a new wheel gets a new copy, and the old one goes", POSIX, async (context) => {
  const { python, wheel, installation } = scratch(context, SUCCEED);
  await installation.install(python, () => {});
  assert.ok(await installation.program());
  writeFileSync(wheel, "two");
  assert.equal(await installation.program(), undefined);
  await installation.install(python, () => {});
  assert.ok(await installation.program());
  assert.equal((await installation.copies()).length, 1);
});

test("a failed installation gives its cause and does not count", POSIX, async (context) => {
  const { python, installation } = scratch(context, `${SUCCEED}; echo no network >&2; exit 1`);
  await assert.rejects(
    installation.install(python, () => {}),
    /no network/,
  );
  assert.deepEqual([await installation.program(), await installation.copies()], [undefined, []]);
});

test("no program is taken from a relative path", POSIX, (context) => {
  const { folder, python } = scratch(context, "");
  assert.equal(onPath("stand-in", folder), python);
  assert.equal(onPath("stand-in", relative(".", folder)), undefined);
  assert.throws(() => named("server.path", relative(".", python)), /zagent.server.path.*absolute path/);
});
