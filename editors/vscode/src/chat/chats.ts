// The window's other chats: follows what they do, announces it, and lists them with the past ones.
import { commands, type QuickPickItem, QuickPickItemKind, window } from "vscode";
import type { Server } from "../server/server";
import type { Draft } from "../shared/draft";
import type { Alert, SessionActivity, SessionSummary } from "../shared/protocol";
import { chatIcon, escapeInvisible, messageOf, withoutIcons, withoutLinks } from "../shared/text";
import type { Session } from "./session";
import type { Store } from "./store";
import type { Unsent } from "./unsent";

const MAX_SESSIONS = 500;
const MAX_DRAFT_CHARS = 100;

type ChatItem = QuickPickItem & { sessionId?: string };

/** The chats that are open in the server, and the list of all chats. */
export class Chats {
  constructor(
    private readonly server: Server,
    private readonly session: Session,
    private readonly store: Store,
    private readonly unsent: Unsent,
    private readonly isVisible: () => boolean,
  ) {}

  onActivity({ alert, ...chat }: SessionActivity): void {
    const { chats, sessionId } = this.store.state;
    const index = chats.findIndex((known) => known.sessionId === chat.sessionId);
    const rows = chat.state === "closed" ? [] : [chat];
    this.store.set({ chats: index < 0 ? [...chats, ...rows] : chats.toSpliced(index, 1, ...rows) });
    // The shown chat's questions have a notification of their own.
    const isAlreadyShown = chat.sessionId === sessionId && (this.isVisible() || alert?.kind === "waiting");
    if (alert && !isAlreadyShown) void this.notify(chat.sessionId, alert);
  }

  async pick(): Promise<string | undefined> {
    await this.server.ready();
    const options = { title: "Chats", placeHolder: "The chats of this workspace", matchOnDescription: true };
    return (await window.showQuickPick(this.items(), options))?.sessionId;
  }

  /** One that another window holds can be opened as a copy. */
  async open(sessionId: string): Promise<void> {
    await this.server.ready();
    try {
      await this.session.resume(sessionId);
    } catch (error) {
      const copy = await window.showWarningMessage(messageOf(error), { modal: true }, "Open a Copy");
      if (copy) await this.session.fork(sessionId);
    }
  }

  private async notify(sessionId: string, { kind, message }: Alert): Promise<void> {
    const show = kind === "finished" ? window.showInformationMessage : window.showWarningMessage;
    const choice = await show(withoutLinks(escapeInvisible(message)), "Open");
    if (choice) await commands.executeCommand("zagent.sessions", sessionId);
  }

  private async items(): Promise<ChatItem[]> {
    const [sessions, drafts] = await Promise.all([this.sessions(), this.unsent.otherDrafts()]);
    const listed = (chat: SessionSummary): ChatItem => {
      const { sessionId, title, updatedAt, label } = chat;
      const time = new Date(updatedAt).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
      const isShown = sessionId === this.store.state.sessionId;
      return {
        sessionId,
        label: `${label ? `$(${chatIcon(chat).replace(" codicon-modifier-", "~")}) ` : ""}${withoutIcons(title)}`,
        description: [isShown && "current", label].filter(Boolean).join(", ") || time,
        detail: describe(drafts.get(sessionId)),
      };
    };
    // A chat that was left before its first prompt is known only by its draft.
    const unsent = [...drafts]
      .filter(([sessionId]) => !sessions.some((session) => session.sessionId === sessionId))
      .map(([sessionId, draft]) => ({ sessionId, label: "$(edit) Not sent yet", detail: describe(draft) }));
    const active = [...sessions.filter(({ label }) => label).map(listed), ...unsent];
    const past = sessions.filter(({ label }) => !label).map(listed);
    return [...active, { label: "newest first", kind: QuickPickItemKind.Separator }, ...past];
  }

  private async sessions(): Promise<SessionSummary[]> {
    const found = [];
    let cursor: string | null | undefined;
    do {
      const page = await this.server.request("zagent/session/list", { cursor });
      found.push(...page.sessions.filter(({ blank, label }) => !blank || label));
      cursor = page.cursor;
    } while (cursor && found.length < MAX_SESSIONS);
    return found;
  }
}

function describe(draft: Draft | undefined): string | undefined {
  if (!draft) return undefined;
  const text = draft.text.trim() || draft.attachments.map(({ name }) => name).join(", ");
  return `Draft: ${withoutIcons(text.slice(0, MAX_DRAFT_CHARS).replace(/\s+/g, " "))}`;
}
