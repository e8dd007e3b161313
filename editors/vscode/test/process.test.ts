import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { type TestContext, test } from "node:test";
import { awaitInitialized, terminate } from "../src/server/process";

const LINGER = "process.on('SIGTERM', () => {}); setInterval(() => {}, 1000)";
const NEVER = new Promise<boolean>(() => {});

function start(context: TestContext, script: string) {
  const child = spawn(process.execPath, ["-e", script]);
  context.after(() => child.kill("SIGKILL"));
  return child;
}

test("a server that never answers is killed", async (context) => {
  const child = start(context, LINGER);
  await assert.rejects(awaitInitialized(child, NEVER, 50), /did not answer within 0.05 seconds/);
  assert.equal(child.signalCode, "SIGKILL");
});

test("a server that fails to initialize and lingers is killed", async (context) => {
  const child = start(context, LINGER);
  await assert.rejects(awaitInitialized(child, Promise.reject(new Error()), 60_000), /stopped as it started/);
  assert.equal(child.signalCode, "SIGKILL");
});

test("a server that exits, or cannot be run, is not waited for", async (context) => {
  await assert.rejects(awaitInitialized(start(context, ""), NEVER, 60_000), /stopped as it started/);
  const absent = spawn("/no/such/program");
  const initialized = new Promise<boolean>((_, reject) => absent.once("error", reject));
  await assert.rejects(awaitInitialized(absent, initialized, 60_000), /no\/such\/program stopped as it started/);
});

test("a server that answers lives, and may exit by itself", async (context) => {
  const child = start(context, "process.stdin.resume()");
  await awaitInitialized(child, Promise.resolve(true), 60_000);
  child.stdin.end();
  await terminate(child, 60_000);
  assert.equal(child.exitCode, 0);
});
