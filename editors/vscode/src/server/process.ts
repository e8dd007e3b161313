// Waits for the server's process to start or to exit, and kills one that does not answer.
import type { ChildProcess } from "node:child_process";

/** Rejects with what the process did instead of answering. */
export async function awaitInitialized(child: ChildProcess, initialized: Promise<boolean>, timeoutMs: number) {
  const failure = await new Promise<string | undefined>((resolve) => {
    const stopped = () => resolve("stopped as it started");
    setTimeout(resolve, timeoutMs, `did not answer within ${timeoutMs / 1000} seconds`).unref();
    child.once("exit", stopped);
    initialized.then((succeeded) => (succeeded ? resolve(undefined) : stopped()), stopped);
  });
  if (!failure) return;
  await terminate(child, 0);
  throw new Error(`${child.spawnfile} ${failure}. The log has its output.`);
}

/** Resolves once the process has gone, and with it its lock on the session's log. */
export async function terminate(child: ChildProcess, graceMs: number): Promise<void> {
  if (child.exitCode !== null || child.signalCode !== null) return;
  const timer = setTimeout(() => child.kill("SIGKILL"), graceMs);
  await new Promise((resolve) => child.once("exit", resolve).once("error", resolve));
  clearTimeout(timer);
}
