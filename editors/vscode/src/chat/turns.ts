// What the user can do with a past turn: see its changes, rewind to it or fork from it.
import { type QuickPickItem, window } from "vscode";
import { fileNames } from "../review/undo";
import type { Server } from "../server/server";
import type { ChangedFile, RewindParams } from "../shared/protocol";
import type { Session } from "./session";
import type { Store } from "./store";
import type { Unsent } from "./unsent";

/** The changes, rewind and fork of past turns. The server reports the outcome in the transcript. */
export class Turns {
  constructor(
    private readonly server: Server,
    private readonly session: Session,
    private readonly store: Store,
    private readonly unsent: Unsent,
  ) {}

  async changes(turnId: string): Promise<ChangedFile[]> {
    return (await this.server.request("zagent/turn/changes", { ...(await this.session.ref()), turnId })).files;
  }

  async rewind(turnId: string): Promise<void> {
    const turn = { ...(await this.session.ref()), turnId };
    const dry = await this.server.request("zagent/session/rewind", { ...turn, scope: "files", dryRun: true });
    const kept = dry.conflicts.length ? `; leaves ${fileNames(dry.conflicts)}, changed since` : "";
    const gaps = dry.notCovered?.length ? `. Not covered: ${dry.notCovered.join("; ")}` : "";
    const detail = `Takes back the changes to ${fileNames(dry.files) || "no file"}${kept}${gaps}`;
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

  private promptOf(turnId: string) {
    const prompts = this.store.state.items.filter((item) => item.kind === "prompt");
    const { text = "", attachments } = prompts.find((prompt) => prompt.turnId === turnId) ?? {};
    return { text, attachments };
  }
}
