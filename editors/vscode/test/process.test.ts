import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { type TestContext, test } from "node:test";
import { awaitGreeting, end } from "../src/server/process";

const LINGER = "process.on('SIGTERM', () => {}); setInterval(() => {}, 1000)";
const NEVER = new Promise<boolean>(() => {});

function start(context: TestContext, script: string) {
  const child = spawn(process.execPath, ["-e", script]);
  context.after(() => child.kill("SIGKILL"));
  return child;
}

test("a server that never answers is killed", async (context) => {
  const child = start(context, LINGER);
  await assert.rejects(awaitGreeting(child, NEVER, 50), /did not answer within 0.05 seconds/);
  assert.equal(child.signalCode, "SIGKILL");
});

test("a server that refuses the greeting and lingers is killed", async (context) => {
  const child = start(context, LINGER);
  await assert.rejects(awaitGreeting(child, Promise.reject(new Error()), 60_000), /stopped as it started/);
  assert.equal(child.signalCode, "SIGKILL");
});

test("a server that exits, or cannot be run, is not waited for", async (context) => {
  await assert.rejects(awaitGreeting(start(context, ""), NEVER, 60_000), /stopped as it started/);
  const absent = spawn("/no/such/program");
  const greeting = new Promise<boolean>((_, reject) => absent.once("error", reject));
  await assert.rejects(awaitGreeting(absent, greeting, 60_000), /no\/such\/program stopped as it started/);
});

test("a server that answers lives, and may leave by itself", async (context) => {
  const child = start(context, "process.stdin.resume()");
  await awaitGreeting(child, Promise.resolve(true), 60_000);
  child.stdin.end();
  await end(child, 60_000);
  assert.equal(child.exitCode, 0);
});
