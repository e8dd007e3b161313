// Keeps the server running: finds or installs it, starts it when first needed, and starts it again after a crash.
// Starts, stops and installations happen one at a time, and none in a workspace that is not trusted.
import { type CancellationToken, type LogOutputChannel, workspace } from "vscode";
import { ErrorCodes, ResponseError } from "vscode-languageclient/node";
import type {
  ClientNotifications,
  ClientRequests,
  ProtocolVersion,
  RewindTriggered,
  ServerRequests,
  SessionActivity,
  TranscriptChanged,
} from "../shared/protocol";
import type { Phase } from "../shared/state";
import { messageOf } from "../shared/text";
import { Client } from "./client";
import type { Installation } from "./installation";
import type { Keys } from "./keys";
import { findOnPath, programFromSetting } from "./programs";
import { serverSettings, userSetting } from "./settings";

const PROTOCOL_VERSION: ProtocolVersion = 1;
const MAX_CRASHES = 3;
const CRASH_WINDOW_MS = 60_000;

/** Questions come in the transcript, so the server asks none. */
export type Handlers = {
  [M in Exclude<keyof ServerRequests, "zagent/permission/request">]: (
    params: ServerRequests[M]["params"],
  ) => Promise<ServerRequests[M]["result"]>;
};

/** The events that the extension acts on. All else that it shows comes in the transcript. */
export const WANTED_EVENTS: ServerEvent["type"][] = ["review_changed", "rewind_triggered"];
export type ServerEvent = { sessionId: string } & (
  | { type: "review_changed" }
  | { type: "rewind_triggered"; payload: RewindTriggered }
);

export const isUnknownSession = (error: unknown): boolean =>
  error instanceof ResponseError && error.code === ErrorCodes.InvalidParams;

export interface Listener {
  handlers: Handlers;
  transcript(notification: TranscriptChanged): void;
  activity(activity: SessionActivity): void;
  event(event: ServerEvent): void;
  phase(phase: Phase): void;
  started(): Promise<void>;
  stopped(): void;
}

/** The connection to the server, across its restarts. */
export class Server {
  private client: Client | undefined;
  private queue: Promise<void> | undefined;
  private crashes: number[] = [];
  private configuredPath = userSetting<string>("server.path");

  constructor(
    readonly log: LogOutputChannel,
    private readonly installation: Installation,
    private readonly keys: Keys,
    private readonly listener: Listener,
  ) {}

  start(): Promise<void> {
    return this.queue ?? this.restart();
  }

  async ready(): Promise<void> {
    await this.start();
    this.running();
  }

  restart(): Promise<void> {
    return this.enqueue(() => this.launch());
  }

  /** Does nothing if the server was never needed. */
  async restartIfStarted(): Promise<void> {
    if (this.queue) await this.restart();
  }

  /** VS Code also reports a change in a workspace's value, which must not end a turn. */
  settingsChanged(): Promise<void> {
    const before = this.configuredPath;
    this.configuredPath = userSetting("server.path");
    return this.configuredPath === before ? this.sendSettings() : this.restartIfStarted();
  }

  install(): Promise<void> {
    return this.enqueue(async () => {
      if (workspace.isTrusted) await this.installCopy();
      await this.launch();
    });
  }

  async stop(): Promise<void> {
    const { client } = this;
    if (!client) return;
    this.client = undefined;
    await client.terminate();
    this.listener.stopped();
  }

  async request<M extends keyof ClientRequests>(
    method: M,
    params: ClientRequests[M]["params"],
    token?: CancellationToken,
  ): Promise<ClientRequests[M]["result"]> {
    this.log.debug(`Request ${method}`);
    try {
      return await this.running().request(method, params, token);
    } catch (error) {
      if (!(error instanceof ResponseError && error.code === ErrorCodes.MethodNotFound)) throw error;
      throw new Error(`The server is older than the extension: it lacks ${method}. Update it, or install it afresh.`);
    }
  }

  async execute(command: string, args: unknown[]): Promise<void> {
    await this.running().request("workspace/executeCommand", { command, arguments: args });
  }

  async notify<M extends keyof ClientNotifications>(
    method: M,
    params: ClientNotifications[M]["params"],
  ): Promise<void> {
    await this.sendNotification(method, params);
  }

  async cancelProgress(token: string): Promise<void> {
    await this.sendNotification("window/workDoneProgress/cancel", { token });
  }

  async sendSettings(): Promise<void> {
    await this.sendNotification("workspace/didChangeConfiguration", { settings: { zagent: serverSettings() } });
  }

  private async sendNotification(method: string, params: unknown): Promise<void> {
    if (this.client?.isRunning()) await this.client.sendNotification(method, params);
  }

  private running(): Client {
    if (!this.client) throw new Error("The zagent server is not running. The chat view says why.");
    return this.client;
  }

  private enqueue(work: () => Promise<void>): Promise<void> {
    this.queue = (async (earlier) => {
      await earlier;
      try {
        await this.stop();
        await work();
      } catch (error) {
        this.log.error(messageOf(error));
        await this.stop();
        this.listener.phase({ name: "failed", detail: messageOf(error) });
      }
    })(this.queue);
    return this.queue;
  }

  private async launch(): Promise<void> {
    if (!workspace.isTrusted) return this.listener.phase({ name: "untrusted" });
    if (!workspace.workspaceFolders?.length) return this.listener.phase({ name: "noFolder" });
    const program = await this.find();
    if (!program) return this.listener.phase({ name: "missing" });
    this.listener.phase({ name: "starting" });
    this.log.info(`Starting ${program}`);
    this.client = await this.connect(program);
    const version = this.client.initializeResult?.capabilities.experimental?.zagent?.protocolVersion;
    if (version !== PROTOCOL_VERSION) {
      throw new Error(`${program} does not speak version ${PROTOCOL_VERSION} of the zagent protocol. Update it.`);
    }
    await this.sendSettings();
    await this.listener.started();
    this.listener.phase({ name: "ready" });
  }

  private async connect(program: string): Promise<Client> {
    const closed = () => this.client === client && this.crashed();
    const client: Client = new Client(program, await this.keys.all(), this.log, closed);
    for (const [method, handler] of Object.entries(this.listener.handlers)) {
      client.onRequest<unknown, unknown>(method, handler);
    }
    client.onNotification("zagent/transcript", this.listener.transcript);
    client.onNotification("zagent/session/state", this.listener.activity);
    client.onNotification("zagent/event", this.listener.event);
    await client.launch();
    return client;
  }

  private crashed(): void {
    const now = Date.now();
    this.crashes = [...this.crashes.filter((time) => now - time < CRASH_WINDOW_MS), now];
    void this.enqueue(async () => {
      if (this.crashes.length < MAX_CRASHES) return this.launch();
      this.crashes = [];
      throw new Error(`The server stopped ${MAX_CRASHES} times within a minute. The log has its output.`);
    });
  }

  /** A copy that an earlier version of the extension installed is brought up to date. */
  private async find(): Promise<string | undefined> {
    if (this.configuredPath) return programFromSetting("server.path", this.configuredPath);
    if (!(await this.installation.exists())) return findOnPath("zagent-lsp");
    const program = await this.installation.program();
    if (program) return program;
    await this.installCopy();
    return this.installation.program();
  }

  private async installCopy(): Promise<void> {
    this.listener.phase({ name: "installing", detail: "Making a Python environment" });
    await this.installation.install(userSetting("server.python"), (line) => {
      this.log.info(line);
      if (line.trim()) this.listener.phase({ name: "installing", detail: line });
    });
  }
}
