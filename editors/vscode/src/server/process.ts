// The first and last moments of the server's process. One that does not answer is killed, never left behind.
import type { ChildProcess } from "node:child_process";

/** Rejects with what the process did instead of answering. */
export async function awaitGreeting(child: ChildProcess, greeting: Promise<boolean>, patienceMs: number) {
  const failure = await new Promise<string | undefined>((resolve) => {
    const stopped = () => resolve("stopped as it started");
    setTimeout(resolve, patienceMs, `did not answer within ${patienceMs / 1000} seconds`).unref();
    child.once("exit", stopped);
    greeting.then((greeted) => (greeted ? resolve(undefined) : stopped()), stopped);
  });
  if (!failure) return;
  await end(child, 0);
  throw new Error(`${child.spawnfile} ${failure}. The log has its output.`);
}

/** Resolves once the process has gone, and with it its lock on the session's log. */
export async function end(child: ChildProcess, graceMs: number): Promise<void> {
  if (child.exitCode !== null || child.signalCode !== null) return;
  const timer = setTimeout(() => child.kill("SIGKILL"), graceMs);
  await new Promise((resolve) => child.once("exit", resolve).once("error", resolve));
  clearTimeout(timer);
}
