// One run of the server, as a language client. It never restarts itself.
import { homedir } from "node:os";
import { type LogOutputChannel, window } from "vscode";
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
import { inert } from "../shared/text";
import { serverSettings } from "./settings";

const FEATURES: ClientFeatures = { permission: true, save: true, reload: true, diagnostics: true, navigation: true };

export class Client extends LanguageClient {
  constructor(command: string, keys: Record<string, string>, log: LogOutputChannel, closed: () => void) {
    super(
      "zagent",
      "zagent",
      { command, args: ["--stdio"], options: { cwd: homedir(), env: { ...process.env, ...keys } } },
      {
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
      },
    );
    this.onNotification(ShowMessageNotification.type, ({ type, message }) => {
      if (type === MessageType.Error) void window.showErrorMessage(inert(message));
      else if (type === MessageType.Warning) void window.showWarningMessage(inert(message));
      else void window.showInformationMessage(inert(message));
    });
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
