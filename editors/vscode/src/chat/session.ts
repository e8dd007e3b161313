// Opens the session that the chat shows, receives its events and sends it the user's input.
// Text that the server does not take goes back to the prompt box.
import { setTimeout as sleep } from "node:timers/promises";
import type { Memento } from "vscode";
import type { Server } from "../server/server";
import { type Attachment, type Mode, NO_SESSION, type Suggestion } from "../shared/messages";
import type { Event, SessionRef } from "../shared/protocol";
import { mention, messageOf } from "../shared/text";
import { Outbox } from "./outbox";
import { type Entry, restore } from "./restore";
import { stateAfter } from "./status";
import type { Store } from "./store";

const SESSION_KEY = "sessionId";
const RESUME_TRIES = 4;
const RESUME_PAUSE_MS = 1000;
const CONTEXT_CHANGING_EVENTS: Event["type"][] = [
  "turn_completed",
  "compact_completed",
  "rewind_triggered",
  "session_configured",
];

/** The extension's side of the session that the chat shows. */
export class Session {
  /** Events that come while a session is being opened, before its id or its past is known. */
  private held: Event[] | undefined;
  private opening: Promise<unknown> = Promise.resolve();
  private turn: Promise<unknown> | undefined;
  private turnsStarted = 0;
  private readonly outbox: Outbox;

  constructor(
    private readonly server: Server,
    private readonly store: Store,
    private readonly storage: Memento,
  ) {
    this.outbox = new Outbox(storage);
  }

  /** Starts the server if need be, and waits for the session. */
  async ref(): Promise<SessionRef> {
    await this.server.ready();
    await this.opening;
    const { sessionId } = this.store.state;
    if (!sessionId) throw new Error("No chat is open. Start a new one.");
    return { sessionId };
  }

  /** After a reload of the window or a restart of the server. */
  async reopen(): Promise<void> {
    await this.open(async () => {
      const sessionId = this.storage.get<string>(SESSION_KEY);
      for (let tries = 1; sessionId; tries++) {
        try {
          return await this.server.request("zagent/session/resume", { sessionId });
        } catch (error) {
          // The server of the window as it was before a reload may hold the log a moment longer.
          if (tries < RESUME_TRIES) await sleep(RESUME_PAUSE_MS);
          else return this.startNewWithWarning(messageOf(error));
        }
      }
      return this.server.request("zagent/session/new", {});
    });
    for (const text of this.outbox.takeLost(this.store.transcript.items)) this.store.draft(text);
  }

  startNew(): Promise<void> {
    return this.open(() => this.server.request("zagent/session/new", {}));
  }

  resume(sessionId: string): Promise<void> {
    return this.open(() => this.server.request("zagent/session/resume", { sessionId }));
  }

  fork(sessionId: string, turnId?: string): Promise<void> {
    return this.open(() => this.server.request("zagent/session/fork", { sessionId, turnId }));
  }

  /** The server has gone. The transcript stays until the next one has read the log. */
  onServerStopped(): void {
    this.store.set({ sessionId: null, running: false, activity: "", queued: [], compaction: null });
  }

  onEvent(event: Event): void {
    this.held?.push(event);
    if (event.sessionId !== this.store.state.sessionId) return;
    this.outbox.onEvent(event);
    this.store.transcript.onEvent(event);
    this.store.set(stateAfter(this.store.state, event));
    if (event.type === "turn_started") {
      this.turnsStarted++;
      void this.storage.update(SESSION_KEY, event.sessionId);
    }
    if (event.type === "turn_steer_discarded") this.store.draft(event.payload.text);
    if (CONTEXT_CHANGING_EVENTS.includes(event.type)) void this.refresh();
  }

  async send(text: string, attachments: Attachment[], interrupt = false): Promise<void> {
    let started = Number.POSITIVE_INFINITY;
    try {
      const ref = await this.ref();
      if (this.turn && (await this.steer(ref, text, attachments, interrupt))) return;
      while (this.turn) await this.turn;
      started = this.turnsStarted;
      const params = attachments.map((attachment) => attachment.params);
      this.store.transcript.images = params.flatMap(({ data, mediaType }) =>
        data && mediaType ? { data, mediaType } : [],
      );
      const run = this.server.request("zagent/turn/run", { ...ref, text, attachments: params }).finally(() => {
        this.turn = undefined;
      });
      this.turn = run.catch(() => undefined);
      await run;
    } catch (error) {
      // The server went in mid-turn, and the log or the outbox has the prompt.
      if (this.turnsStarted > started) return;
      this.store.draft(text, attachments);
      throw error;
    }
  }

  async withdraw(pendingInputId: string): Promise<void> {
    await this.server.request("zagent/turn/withdraw", { ...(await this.ref()), pendingInputId });
  }

  async compact(instructions?: string): Promise<void> {
    const { state, reason } = await this.server.request("zagent/session/compact", {
      ...(await this.ref()),
      instructions,
    });
    if (state === "skipped") this.store.notice("info", `Nothing was compacted: ${reason}`);
  }

  async configure(choice: { model?: string; mode?: Mode }): Promise<void> {
    await this.server.request("zagent/session/configure", { ...(await this.ref()), ...choice });
  }

  /** `word` starts with `/` or `@`. */
  async suggest(word: string): Promise<Suggestion[]> {
    const [ref, query] = [await this.ref(), word.slice(1)];
    if (word.startsWith("@")) {
      const { paths } = await this.server.request("zagent/session/files", { ...ref, query });
      return paths.map((path) => ({ text: mention(path), detail: "" }));
    }
    const { commands } = await this.server.request("zagent/session/commands", ref);
    const matchIndex = (name: string) => name.toLowerCase().indexOf(query.toLowerCase());
    return commands
      .filter(({ name }) => matchIndex(name) >= 0)
      .sort((a, b) => matchIndex(a.name) - matchIndex(b.name))
      .map((command) => ({
        text: `/${command.name}`,
        detail: `${command.description} ${command.argumentHint ?? ""}`.trim(),
      }));
  }

  /** Renews the meter and the model's name. A failure leaves the old ones: the next turn reports its cause. */
  async refresh(): Promise<void> {
    const { sessionId } = this.store.state;
    if (!sessionId) return;
    const current = () => sessionId === this.store.state.sessionId;
    try {
      const context = await this.server.request("zagent/session/context", { sessionId });
      if (current()) this.store.set({ context });
      if (this.store.state.model) return;
      const { model, mode } = await this.server.request("zagent/session/configure", { sessionId });
      if (current() && !this.store.state.model) this.store.set({ model: model ?? "", mode });
    } catch (error) {
      this.server.log.warn(messageOf(error));
    }
  }

  /** False if the turn is over. Steering is text, so files go as mentions and the rest waits in the box. */
  private async steer(ref: SessionRef, typed: string, attachments: Attachment[], interrupt: boolean): Promise<boolean> {
    const text = [typed, ...attachments.flatMap((attachment) => attachment.mention ?? [])].join(" ");
    const { rejected } = await this.server.request("zagent/turn/steer", { ...ref, text, interrupt });
    if (rejected === "input_too_large") throw new Error("That message is too long to queue. Put it in a file.");
    if (rejected) return false;
    const waiting = attachments.filter((attachment) => !attachment.mention);
    if (waiting.length) {
      this.store.draft("", waiting);
      this.store.notice("info", "A queued message takes only text and files. The rest waits for your next prompt.");
    }
    return true;
  }

  private async startNewWithWarning(cause: string): Promise<SessionRef> {
    const ref = await this.server.request("zagent/session/new", {});
    const payload = { message: `The last chat could not be restored. ${cause}` };
    this.held?.push({ ...ref, type: "warning", payload, sequenceNumber: 0, traceId: "", timestamp: "" });
    return ref;
  }

  /** One at a time. If it fails, the chat stays as it was. */
  private open(begin: () => Promise<SessionRef>): Promise<void> {
    const opened = this.opening.then(async () => {
      const previous = this.store.state.sessionId;
      const held: Event[] = [];
      this.held = held;
      try {
        const { sessionId } = await begin();
        if (sessionId === previous) return;
        const { transcript, todos } = restore(await this.history(sessionId));
        // Still the shown session, so that the text queued in it comes back.
        if (previous) await this.server.request("zagent/session/close", { sessionId: previous });
        this.store.transcript = transcript;
        this.store.set({ ...NO_SESSION, sessionId, todos });
        this.held = undefined;
        for (const event of held) if (event.type !== "context_added") this.onEvent(event);
        void this.storage.update(SESSION_KEY, transcript.items.some((item) => item.turnId) ? sessionId : undefined);
        void this.refresh();
      } finally {
        this.held = undefined;
      }
    });
    this.opening = opened.catch(() => undefined);
    return opened;
  }

  private async history(sessionId: string): Promise<Entry[]> {
    const entries: Entry[] = [];
    let cursor: string | null | undefined;
    do {
      const page = await this.server.request("zagent/session/history", { sessionId, cursor });
      entries.push(...page.entries);
      cursor = page.cursor;
    } while (cursor);
    return entries;
  }
}
