// Keeps on disk what the user has typed and the session's log may not have, so that no crash or reload loses it.
// Each chat has a file while it is shown, and after that if anything is in it.
// Only the window that holds the session writes it, so windows do not mix.
// VS Code's own storage would not do: it is written seconds late, and all browser tabs of a workspace share it.
import { randomUUID } from "node:crypto";
import { mkdir, readdir, readFile, rename, rm, stat, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type Draft, EMPTY_DRAFT, isEmpty, merged } from "../shared/draft";
import type { ItemPage, Draft as ReturnedDraft, Sent, Snapshot, Status } from "../shared/protocol";
import { asDraft, type Reply } from "../shared/reply";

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
  /** By the ids of their questions. */
  replies: Record<string, Reply>;
  /** The window went on to another chat. */
  left?: true;
}

const NOTHING: Typed = { draft: EMPTY_DRAFT, outbox: [], replies: {} };

/** The shown chat's draft, its messages on their way, and its replies. */
export class Unsent {
  /** Shows text that has come back to the prompt box. */
  onRestore: (draft: ReturnedDraft) => void = () => {};
  /** Empties the prompt box. */
  onLeave: () => void = () => {};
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

  reply(questionId: string): Reply {
    return this.typed.replies[questionId] ?? {};
  }

  editReply(questionId: string, change: Reply): void {
    this.update({ replies: { ...this.typed.replies, [questionId]: { ...this.reply(questionId), ...change } } });
  }

  dropReply(questionId: string): void {
    const { [questionId]: dropped, ...replies } = this.typed.replies;
    if (dropped) this.update({ replies });
  }

  /** Its question has gone unanswered, so its words go to the box. */
  returnReply(questionId: string): void {
    const reply = this.typed.replies[questionId];
    this.dropReply(questionId);
    if (reply) this.restore(asDraft(reply));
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
  settle(status: Status): void {
    const outbox = this.typed.outbox.filter(({ sent }) => !sent || isPending(sent, status));
    if (outbox.length < this.typed.outbox.length) this.update({ outbox });
  }

  /** The sessions to go back to, best first: this window's own, or else those that any window was last seen with. */
  async lastSessions(): Promise<string[]> {
    if (!this.name.startsWith(NO_SESSION)) return [this.name];
    const names = (await this.others()).flatMap(([name, { left }]) => (left ? [] : name));
    const files = await Promise.all(
      names.map(async (name) => ({ name, time: (await stat(this.path(name)).catch(() => undefined))?.mtimeMs ?? 0 })),
    );
    return files.sort((a, b) => b.time - a.time).map(({ name }) => name);
  }

  /** Those of the chats that are not shown, by session. */
  async otherDrafts(): Promise<Map<string, Draft>> {
    const others = await this.others();
    return new Map(others.flatMap(([name, { draft }]) => (isEmpty(draft) ? [] : [[name, draft] as const])));
  }

  /** What was typed stays with the chat that the window leaves. What is typed from now on is for the next one. */
  async leave(): Promise<void> {
    if (this.name.startsWith(NO_SESSION)) return;
    const { name } = this;
    const { draft, outbox, replies } = this.typed;
    const kept: Typed = { draft, replies, outbox: outbox.filter(({ sent }) => sent), left: true };
    this.name = NO_SESSION + randomUUID();
    this.typed = { ...NOTHING, outbox: outbox.filter(({ sent }) => !sent) };
    this.onLeave();
    const isStored = await this.write(name, kept);
    if (!isStored) for (const words of [draft, ...Object.values(replies).map(asDraft)]) this.restore(words);
    else if (isEmpty(draft) && !kept.outbox.length && !Object.keys(replies).length)
      await rm(this.path(name)).catch(this.onError);
  }

  /** The window now holds this session. What was typed for it, or for a session that is gone, comes back. */
  async moveTo(sessionId: string, snapshot: Omit<Snapshot, "revision">, goneSessions: string[] = []): Promise<void> {
    const previous = this.name;
    const orphans = (await this.names()).filter((name) => name.startsWith(NO_SESSION) || goneSessions.includes(name));
    const adopted = await Promise.all(
      [sessionId, ...orphans].filter((name) => name !== previous).map((name) => this.read(name)),
    );
    const { outbox } = this.typed;
    const returned = snapshot.drafts ?? [];
    const earlier = [...adopted.flatMap((typed) => typed.outbox), ...outbox.filter(({ sent }) => sent)];
    const pending = earlier.filter(({ sent }) => sent && isPending(sent, snapshot.status));
    const lost = earlier
      .filter((outgoing) => !pending.includes(outgoing) && !isLogged(outgoing, snapshot))
      .map(({ draft }) => draft)
      .filter(({ text }) => !returned.some((draft) => draft.text === text));
    const replies = Object.assign({}, this.typed.replies, ...adopted.map((typed) => typed.replies));

    this.name = sessionId;
    this.update({ replies, outbox: [...pending, ...outbox.filter(({ sent }) => !sent)] });
    for (const { draft } of adopted) this.restore(draft);
    for (const id of Object.keys(replies)) if (!snapshot.items.some((item) => item.id === id)) this.returnReply(id);
    for (const draft of [...lost, ...returned]) this.restore(draft);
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

  private async others(): Promise<[string, Typed][]> {
    const names = (await this.names()).filter((name) => name !== this.name && !name.startsWith(NO_SESSION));
    return Promise.all(names.map(async (name) => [name, await this.read(name)]));
  }

  private async names(): Promise<string[]> {
    const files = await readdir(this.folder).catch(() => []);
    return files.filter((file) => file.endsWith(".json")).map((file) => basename(file, ".json"));
  }

  private path(name: string): string {
    return join(this.folder, `${name}.json`);
  }
}

function isPending({ turnId, pendingInputId }: Sent, status: Status): boolean {
  return pendingInputId
    ? status.queued.some((input) => input.pendingInputId === pendingInputId)
    : turnId === status.turnId;
}

function isLogged({ draft, sent }: Outgoing, { items, cursor }: ItemPage): boolean {
  const prompts = items.filter((item) => item.kind === "prompt");
  if (!sent) return prompts.slice(-1).some((prompt) => prompt.text === draft.text);
  if (items.some((item) => item.kind === "turnEnd" && item.turnId === sent.turnId && item.status === "completed"))
    return true;
  if (sent.pendingInputId) return prompts.some((prompt) => prompt.pendingInputId === sent.pendingInputId);
  const beganOnEarlierPage = Boolean(cursor) && items[0]?.turnId === sent.turnId;
  return beganOnEarlierPage || prompts.some((prompt) => prompt.turnId === sent.turnId);
}
