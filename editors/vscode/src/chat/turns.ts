// What the user can do with a past turn: see its changes, undo them, rewind to it or fork from it.
import { type QuickPickItem, window } from "vscode";
import type { Server } from "../server/server";
import type { ChangedFile, Reverted, RewindParams } from "../shared/protocol";
import { relative } from "../shared/text";
import type { Session } from "./session";
import type { Store } from "./store";
import type { Unsent } from "./unsent";

/** Review, undo, rewind and fork of past turns. The server reports the outcome in the transcript. */
export class Turns {
  private isUndoing = false;

  constructor(
    private readonly server: Server,
    private readonly session: Session,
    private readonly store: Store,
    private readonly unsent: Unsent,
  ) {}

  async changes(turnId: string): Promise<ChangedFile[]> {
    return (await this.server.request("zagent/turn/changes", { ...(await this.session.ref()), turnId })).files;
  }

  /** With no id, the last turn whose changes still stand. Asking again while it works does nothing. */
  async undo(turnId?: string): Promise<void> {
    if (this.isUndoing) return;
    this.isUndoing = true;
    try {
      const ref = await this.session.ref();
      const dry = await this.server.request("zagent/turn/undo", { ...ref, turnId, dryRun: true });
      if (dry.files.length && dry.conflicts.length && !(await this.confirmPartialUndo(dry))) return;
      await this.server.request("zagent/turn/undo", { ...ref, turnId: dry.turnId ?? turnId });
    } finally {
      this.isUndoing = false;
    }
  }

  async rewind(turnId: string): Promise<void> {
    const turn = { ...(await this.session.ref()), turnId };
    const dry = await this.server.request("zagent/session/rewind", { ...turn, scope: "files", dryRun: true });
    const kept = dry.conflicts.length ? `; leaves ${this.names(dry.conflicts)}, changed since` : "";
    const detail = `Takes back the changes to ${this.names(dry.files) || "no file"}${kept}`;
    const choices: (QuickPickItem & Pick<RewindParams, "scope">)[] = [
      { scope: "both", label: "Conversation and files", detail },
      { scope: "conversation", label: "Conversation only", detail: "Leaves every file as it is" },
      { scope: "files", label: "Files only", detail },
    ];
    const offered = choices.filter(({ scope }) => dry.files.length + dry.conflicts.length || scope === "conversation");
    const choice = await window.showQuickPick(offered, { title: "Rewind to before this prompt" });
    if (!choice) return;
    const prompt = this.promptOf(turnId);
    await this.server.request("zagent/session/rewind", { ...turn, scope: choice.scope });
    if (choice.scope !== "files") this.unsent.restore(prompt);
  }

  async fork(turnId: string): Promise<void> {
    const prompt = this.promptOf(turnId);
    await this.session.fork((await this.session.ref()).sessionId, turnId);
    this.store.notice("info", "This is a copy. The original is among your past chats, and no file has changed.");
    this.unsent.restore(prompt);
  }

  private async confirmPartialUndo({ files, conflicts, prompt }: Reverted): Promise<boolean> {
    const question = `Undo only part of the turn${prompt ? ` “${prompt}”` : ""}?`;
    const detail = `Takes back: ${this.names(files)}\nCannot take back: ${this.names(conflicts)}`;
    return (await window.showWarningMessage(question, { modal: true, detail }, "Undo That Part")) !== undefined;
  }

  private promptOf(turnId: string) {
    const prompts = this.store.state.items.filter((item) => item.kind === "prompt");
    const { text = "", attachments } = prompts.find((prompt) => prompt.turnId === turnId) ?? {};
    return { text, attachments };
  }

  private names(paths: string[]): string {
    return paths.map((path) => relative(path, this.store.state.status.cwd)).join(", ");
  }
}
