// The language client for one server process. It never restarts itself.
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { homedir } from "node:os";
import { type CancellationToken, type LogOutputChannel, window } from "vscode";
import {
  type ClientCapabilities,
  CloseAction,
  type DynamicFeature,
  ErrorAction,
  ExecuteCommandRequest,
  type InitializeParams,
  LanguageClient,
  MessageType,
  RevealOutputChannelOn,
  ShowMessageNotification,
  type StaticFeature,
} from "vscode-languageclient/node";
import type { ClientFeatures } from "../shared/protocol";
import { withoutLinks } from "../shared/text";
import { awaitInitialized, terminate } from "./process";
import { serverSettings } from "./settings";

const START_MS = 30_000;
const STOP_MS = 8000;
const EXIT_MS = 2000;
const FEATURES: ClientFeatures = {
  questions: true,
  save: true,
  reload: true,
  diagnostics: true,
  navigation: true,
  rename: true,
};

/** A language client that owns the server process which it talks to. */
export class Client extends LanguageClient {
  private readonly child: ChildProcess;
  private readonly pendingRejects = new Set<(error: Error) => void>();

  constructor(command: string, keys: Record<string, string>, log: LogOutputChannel, closed: () => void) {
    const child = spawn(command, ["--stdio"], { cwd: homedir(), env: { ...process.env, ...keys }, windowsHide: true });
    const spawned = once(child, "spawn").then(() => child);
    super("zagent", "zagent", () => spawned, {
      documentSelector: [{ scheme: "file" }],
      outputChannel: log,
      revealOutputChannelOn: RevealOutputChannelOn.Never,
      initializationFailedHandler: () => false,
      errorHandler: {
        error: () => ({ action: ErrorAction.Continue, handled: true }),
        closed: () => {
          // Once the client has taken itself down.
          setImmediate(closed);
          return { action: CloseAction.DoNotRestart, handled: true };
        },
      },
      middleware: {
        workspace: {
          configuration: ({ items }) => items.map(({ section }) => (section === "zagent" ? serverSettings() : null)),
        },
      },
    });
    this.child = child;
    this.onNotification(ShowMessageNotification.type, ({ type, message }) => {
      if (type === MessageType.Error) void window.showErrorMessage(withoutLinks(message));
      else if (type === MessageType.Warning) void window.showWarningMessage(withoutLinks(message));
      else void window.showInformationMessage(withoutLinks(message));
    });
  }

  launch(): Promise<void> {
    // The start also resolves when the process ends just before the `initialize` request is sent.
    const initialized = this.start().then(() => this.initializeResult !== undefined);
    return awaitInitialized(this.child, initialized, START_MS);
  }

  /** The library leaves a request waiting for ever if the server does not answer the shutdown either. */
  request<R>(method: string, params: unknown, token?: CancellationToken): Promise<R> {
    return new Promise((resolve, reject) => {
      this.pendingRejects.add(reject);
      void (token ? this.sendRequest<R>(method, params, token) : this.sendRequest<R>(method, params))
        .then(resolve, reject)
        .then(() => this.pendingRejects.delete(reject));
    });
  }

  /** The library ends a stuck process with a script that a bundle does not hold, so it is done here. */
  async terminate(): Promise<void> {
    await Promise.allSettled([this.dispose(STOP_MS)]);
    await terminate(this.child, EXIT_MS);
    for (const reject of this.pendingRejects) reject(new Error("The server stopped before it answered."));
  }

  /** The extension registers the server's commands itself, so that they reach its chat. */
  override registerFeature(feature: StaticFeature | DynamicFeature<unknown>): void {
    if ("registrationType" in feature && feature.registrationType.method === ExecuteCommandRequest.method) return;
    super.registerFeature(feature);
  }

  /** The chat says what went wrong, so the library's own notifications are not wanted. */
  override error(message: string, data?: unknown): void {
    super.error(message, data, false);
  }

  protected override fillInitializeParams(params: InitializeParams): void {
    super.fillInitializeParams(params);
    const capabilities: ClientCapabilities = params.capabilities;
    capabilities.experimental = { zagent: FEATURES };
  }
}
