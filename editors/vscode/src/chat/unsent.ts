// Keeps on disk what the user has typed and the session's log may not have, so that no crash or reload loses it.
// Each chat that a window shows has a file. Only the window that holds the session writes it, so windows do not mix.
// VS Code's own storage would not do: it is written seconds late, and all browser tabs of a workspace share it.
import { randomUUID } from "node:crypto";
import { mkdir, readdir, readFile, rename, rm, stat, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type Draft, EMPTY_DRAFT, merged } from "../shared/draft";
import type { ItemPage, Draft as ReturnedDraft, Sent, Snapshot, Status } from "../shared/protocol";

const NO_SESSION = "no-session-";
const WRITE_PAUSE_MS = 100;

export interface Outgoing {
  draft: Draft;
  /** The server's answer, once it has taken the message. */
  sent?: Sent;
}

export interface Typed {
  draft: Draft;
  outbox: Outgoing[];
  /** What is in the cards of waiting questions, by their ids. */
  feedback: Record<string, string>;
}

const NOTHING: Typed = { draft: EMPTY_DRAFT, outbox: [], feedback: {} };

/** One window's draft, its messages on their way, and its feedback. */
export class Unsent {
  /** Shows text that has come back to the prompt box. */
  onRestore: (draft: ReturnedDraft) => void = () => {};
  private typed = NOTHING;
  private name = NO_SESSION + randomUUID();
  private isDirty = false;
  private writing: Promise<void> | undefined;
  private lastWrite = Promise.resolve(true);

  constructor(
    private readonly folder: string,
    private readonly onError: (error: unknown) => void,
  ) {}

  get draft(): Draft {
    return this.typed.draft;
  }

  /** The user has changed what is in the box. */
  editDraft(change: Partial<Draft>): void {
    this.update({ draft: { ...this.draft, ...change } });
  }

  /** Adds to what is in the box. */
  restore(draft: ReturnedDraft): void {
    this.update({ draft: merged(this.draft, draft) });
    this.onRestore(draft);
  }

  setFeedback(questionId: string, text: string): void {
    this.update({ feedback: { ...this.typed.feedback, [questionId]: text } });
  }

  takeFeedback(questionId: string): string {
    const { [questionId]: text = "", ...feedback } = this.typed.feedback;
    if (text) this.update({ feedback });
    return text;
  }

  /** Holds a message while `deliver` sends it. If that fails, the message goes back to the box. */
  async send(draft: Draft, deliver: () => Promise<Sent>): Promise<void> {
    const outgoing: Outgoing = { draft };
    this.update({ outbox: [...this.typed.outbox, outgoing] });
    try {
      outgoing.sent = await deliver();
      this.update({});
    } catch (error) {
      this.update({ outbox: this.typed.outbox.filter((other) => other !== outgoing) });
      this.restore(draft);
      throw error;
    }
  }

  /** Forgets each message that is neither queued nor the running turn's: the server has logged or returned it. */
  settle({ turnId, queued }: Status): void {
    const outbox = this.typed.outbox.filter(({ sent }) => {
      if (sent?.pendingInputId) return queued.some((input) => input.pendingInputId === sent.pendingInputId);
      return !sent || sent.turnId === turnId;
    });
    if (outbox.length < this.typed.outbox.length) this.update({ outbox });
  }

  /** The sessions to go back to, best first: this window's own, or else those that any window was last seen with. */
  async lastSessions(): Promise<string[]> {
    if (!this.name.startsWith(NO_SESSION)) return [this.name];
    const names = (await this.names()).filter((name) => !name.startsWith(NO_SESSION));
    const files = await Promise.all(
      names.map(async (name) => ({ name, time: (await stat(this.path(name)).catch(() => undefined))?.mtimeMs ?? 0 })),
    );
    return files.sort((a, b) => b.time - a.time).map(({ name }) => name);
  }

  /** The window now holds this session. What was typed for it, or for a session that is gone, comes back. */
  async moveTo(sessionId: string, snapshot: Snapshot, goneSessions: string[] = []): Promise<void> {
    const previous = this.name;
    const orphans = (await this.names()).filter((name) => name.startsWith(NO_SESSION) || goneSessions.includes(name));
    const adopted = await Promise.all(
      [sessionId, ...orphans].filter((name) => name !== previous).map((name) => this.read(name)),
    );
    const { outbox } = this.typed;
    const returned = snapshot.drafts ?? [];
    const lost = [...adopted.flatMap((typed) => typed.outbox), ...outbox.filter(({ sent }) => sent)]
      .filter((outgoing) => !isLogged(outgoing, snapshot))
      .map(({ draft }) => draft)
      .filter(({ text }) => !returned.some((draft) => draft.text === text));
    const feedback = adopted.flatMap((typed) => Object.values(typed.feedback).map((text) => ({ text })));

    this.name = sessionId;
    this.update({ outbox: outbox.filter(({ sent }) => !sent) });
    for (const draft of [...adopted.map((typed) => typed.draft), ...feedback, ...lost, ...returned])
      this.restore(draft);
    const stale = [previous, ...orphans].filter((name) => name !== sessionId);
    if (await this.write()) await Promise.allSettled(stale.map((name) => rm(this.path(name))));
  }

  /** Takes over what release 0.1 kept in the workspace's state: a session, and the texts on their way to it. */
  async migrate(sessionId: string | undefined, texts: string[]): Promise<void> {
    const outbox = texts.map((text) => ({ draft: { text, attachments: [] } }));
    if (sessionId || texts.length) await this.write(sessionId ?? NO_SESSION + randomUUID(), { ...NOTHING, outbox });
  }

  /** Resolves when all is on disk. */
  async flush(): Promise<void> {
    await this.writing;
  }

  private update(change: Partial<Typed>): void {
    this.typed = { ...this.typed, ...change };
    this.isDirty = true;
    this.writing ??= this.writeWhileDirty();
  }

  private async writeWhileDirty(): Promise<void> {
    while (this.isDirty) {
      this.isDirty = false;
      await this.write();
      await sleep(WRITE_PAUSE_MS);
    }
    this.writing = undefined;
  }

  /** One write at a time, each whole or not at all. Resolves to whether it worked. */
  private write(name?: string, typed?: Typed): Promise<boolean> {
    this.lastWrite = this.lastWrite.then(async () => {
      const [path, text] = [this.path(name ?? this.name), JSON.stringify(typed ?? this.typed)];
      try {
        await mkdir(this.folder, { recursive: true });
        await writeFile(`${path}.tmp`, text, { mode: 0o600 });
        await rename(`${path}.tmp`, path);
        return true;
      } catch (error) {
        this.onError(error);
        return false;
      }
    });
    return this.lastWrite;
  }

  private async read(name: string): Promise<Typed> {
    try {
      return { ...NOTHING, ...JSON.parse(await readFile(this.path(name), "utf8")) };
    } catch {
      return NOTHING;
    }
  }

  private async names(): Promise<string[]> {
    const files = await readdir(this.folder).catch(() => []);
    return files.filter((file) => file.endsWith(".json")).map((file) => basename(file, ".json"));
  }

  private path(name: string): string {
    return join(this.folder, `${name}.json`);
  }
}

function isLogged({ draft, sent }: Outgoing, { items, cursor }: ItemPage): boolean {
  const prompts = items.filter((item) => item.kind === "prompt");
  if (!sent) return prompts.slice(-1).some((prompt) => prompt.text === draft.text);
  if (sent.pendingInputId) return prompts.some((prompt) => prompt.pendingInputId === sent.pendingInputId);
  const beganOnEarlierPage = Boolean(cursor) && items[0]?.turnId === sent.turnId;
  return beganOnEarlierPage || prompts.some((prompt) => prompt.turnId === sent.turnId);
}
