// Opens the session that the chat shows, follows its transcript and sends it the user's input.
import { setTimeout as sleep } from "node:timers/promises";
import { resolveAttachment } from "../editor/locations";
import { isUnknownSession, type Server, WANTED_EVENTS } from "../server/server";
import { type Draft, isCommand } from "../shared/draft";
import type { Suggestion } from "../shared/messages";
import type { SessionRef, TranscriptChanged } from "../shared/protocol";
import { INITIAL_STATE, type Mode, modelOf } from "../shared/state";
import { messageOf } from "../shared/text";
import type { Store } from "./store";
import type { Unsent } from "./unsent";

const RESUME_TRIES = 4;
const RESUME_PAUSE_MS = 1000;

/** The extension's side of the session that the chat shows. */
export class Session {
  /** Changes that arrive while a snapshot or a page of that session is on its way. */
  private held: { sessionId: string; notifications: TranscriptChanged[] } | undefined;
  private revision = 0;
  /** Sessions are opened, and pages fetched, one at a time. */
  private queue: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly server: Server,
    private readonly store: Store,
    private readonly unsent: Unsent,
  ) {}

  /** Starts the server if need be, and waits for the session. */
  async ref(): Promise<SessionRef> {
    await this.server.ready();
    await this.queue;
    const { sessionId } = this.store.state;
    if (!sessionId) throw new Error("No chat is open. Start a new one.");
    return { sessionId };
  }

  /** After a reload of the window or a restart of the server. A session that another window holds is passed over. */
  reopen(): Promise<void> {
    return this.enqueue(async () => {
      const [gone, failures]: [string[], string[]] = [[], []];
      for (const sessionId of await this.unsent.lastSessions()) {
        const error = await this.tryToResume(sessionId, failures.length ? 1 : RESUME_TRIES);
        if (!error) return this.show({ sessionId }, gone);
        if (isUnknownSession(error)) gone.push(sessionId);
        else failures.push(messageOf(error));
      }
      await this.show(await this.server.request("zagent/session/new", {}), gone);
      if (failures[0])
        this.store.notice("info", `This is a new chat, since the last could not be opened. ${failures[0]}`);
    });
  }

  startNew(): Promise<void> {
    return this.switchChat(async () => this.show(await this.server.request("zagent/session/new", {})));
  }

  /** The server deletes a chat that was left with no prompt in it. Its draft then goes into a new one. */
  async resume(sessionId: string): Promise<void> {
    if (sessionId === this.store.state.sessionId) return;
    await this.switchChat(async () => {
      const error = await this.tryToResume(sessionId, 1);
      if (!error) return this.show({ sessionId });
      if (!isUnknownSession(error)) throw error;
      return this.show(await this.server.request("zagent/session/new", {}), [sessionId]);
    });
  }

  fork(sessionId: string, turnId?: string): Promise<void> {
    return this.switchChat(async () =>
      this.show(await this.server.request("zagent/session/fork", { sessionId, turnId })),
    );
  }

  /** Fetches the page that `before` names, unless the chat has it by then. */
  loadEarlier(before: string): Promise<void> {
    return this.enqueue(async () => {
      const { sessionId, cursor } = this.store.state;
      if (!sessionId || cursor !== before) return;
      await this.holdingChanges(sessionId, async () => {
        const page = await this.server.request("zagent/session/items", { sessionId, cursor });
        this.store.apply({ op: "prepend", page });
      });
    });
  }

  /** The items stay until the next server has read the log, but no question can be answered. */
  onServerStopped(): void {
    const { items, status } = this.store.state;
    this.store.set({
      sessionId: null,
      chats: [],
      items: items.filter((item) => item.kind !== "question"),
      status: { ...INITIAL_STATE.status, mode: status.mode, model: status.model },
    });
  }

  onTranscript(notification: TranscriptChanged): void {
    const { sessionId, revision, changes } = notification;
    if (sessionId === this.held?.sessionId) return void this.held.notifications.push(notification);
    if (sessionId !== this.store.state.sessionId || revision <= this.revision) return;
    this.revision = revision;
    const before = this.store.state.status;
    this.store.apply(...changes.filter((change) => change.op !== "draft"));
    for (const change of changes) if (change.op === "draft") this.unsent.restore(change.draft);
    const { status } = this.store.state;
    if (status === before) return;
    this.unsent.settle(status);
    if (status.model !== before.model || (before.context && !status.context)) void this.refreshContext();
  }

  /** `literal` text is not the user's own, and so never a shell command. */
  async send(draft: Draft, { interrupt = false, literal = false } = {}): Promise<void> {
    await this.unsent.send(draft, async () => {
      const ref = await this.ref();
      const needsModel = !isCommand(draft.text);
      if (needsModel && !modelOf(this.store.state) && !(await this.detectModel(ref))) throw new NoModelError();
      const attachments = await Promise.all(draft.attachments.map(resolveAttachment));
      return this.server.request("zagent/session/send", { ...ref, text: draft.text, attachments, interrupt, literal });
    });
    // A quick command can be over before the answer comes.
    if (this.store.state.sessionId && !this.held) this.unsent.settle(this.store.state.status);
  }

  async configure(choice: { model?: string; mode?: Mode }): Promise<void> {
    await this.server.request("zagent/session/configure", { ...(await this.ref()), ...choice });
  }

  /** `word` starts with `/` or `@`. */
  async suggest(word: string): Promise<Suggestion[]> {
    const [ref, query] = [await this.ref(), word.slice(1)];
    if (word.startsWith("@")) {
      const { mentions } = await this.server.request("zagent/session/files", { ...ref, query });
      return mentions.flatMap((text) => (text ? { text, detail: "" } : []));
    }
    const { commands } = await this.server.request("zagent/session/commands", ref);
    const matchIndex = (name: string) => name.toLowerCase().indexOf(query.toLowerCase());
    return commands
      .filter(({ name }) => matchIndex(name) >= 0)
      .sort((a, b) => matchIndex(a.name) - matchIndex(b.name))
      .map(({ name, description, argumentHint }) => ({
        text: `/${name}`,
        detail: `${description} ${argumentHint ?? ""}`.trim(),
      }));
  }

  /** Renews the meter and the model's name. A failure leaves the old ones: the next turn reports its cause. */
  async refreshContext(): Promise<void> {
    const { sessionId } = this.store.state;
    if (!sessionId) return;
    try {
      const report = await this.server.request("zagent/session/context", { sessionId });
      if (sessionId === this.store.state.sessionId) this.store.set({ report });
      if (!modelOf(this.store.state)) await this.detectModel({ sessionId });
    } catch (error) {
      this.server.log.warn(messageOf(error));
    }
  }

  private async detectModel(ref: SessionRef): Promise<string> {
    // Measuring the context makes the server look for a local model, which may have been started since.
    await this.server.request("zagent/session/context", ref);
    const detectedModel = (await this.server.request("zagent/session/configure", ref)).model ?? "";
    if (ref.sessionId === this.store.state.sessionId) this.store.set({ detectedModel });
    return detectedModel;
  }

  /** Returns the error, if any. The server from before a reload of the window may hold the log a moment longer. */
  private async tryToResume(sessionId: string, tries: number): Promise<unknown> {
    try {
      await this.server.request("zagent/session/resume", { sessionId });
      return undefined;
    } catch (error) {
      if (tries === 1 || isUnknownSession(error)) return error;
      await sleep(RESUME_PAUSE_MS);
      return this.tryToResume(sessionId, tries - 1);
    }
  }

  /** The draft is put away first, so that what the user types at once is for the next chat. If that fails, it is back. */
  private switchChat(showNext: () => Promise<void>): Promise<void> {
    return this.enqueue(async () => {
      const { sessionId } = this.store.state;
      await this.unsent.leave();
      try {
        await showNext();
      } finally {
        if (sessionId && sessionId === this.store.state.sessionId)
          await this.unsent.moveTo(sessionId, this.store.state);
      }
    });
  }

  /** Switches to a session that the server has opened. The previous one goes on with its work. */
  private async show({ sessionId }: SessionRef, goneSessions?: string[]): Promise<void> {
    const previous = this.store.state.sessionId;
    if (sessionId === previous) return;
    await this.holdingChanges(sessionId, async () => {
      const snapshot = await this.server.request("zagent/session/subscribe", { sessionId, events: WANTED_EVENTS });
      if (previous) await this.server.request("zagent/session/leave", { sessionId: previous });
      const { items, cursor = null, status, revision } = snapshot;
      this.revision = revision;
      this.store.set({ sessionId, items, cursor, status, detectedModel: null, report: null });
      await this.unsent.moveTo(sessionId, snapshot, goneSessions);
    });
    void this.refreshContext();
  }

  private async holdingChanges(sessionId: string, work: () => Promise<void>): Promise<void> {
    const notifications: TranscriptChanged[] = [];
    this.held = { sessionId, notifications };
    try {
      await work();
    } finally {
      this.held = undefined;
      for (const notification of notifications) this.onTranscript(notification);
    }
  }

  private enqueue(work: () => Promise<void>): Promise<void> {
    const done = this.queue.then(work);
    this.queue = done.catch(() => undefined);
    return done;
  }
}

/** A prompt was sent before any model was set up. It is back in the box. */
export class NoModelError extends Error {}
