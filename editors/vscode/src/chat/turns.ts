// What the user can do with a past turn: see its changes, undo them, rewind to it or fork from it.
import { type QuickPickItem, window } from "vscode";
import type { Diffs } from "../editor/diffs";
import type { Server } from "../server/server";
import type { ChangedFile, Reverted, RewindParams } from "../shared/protocol";
import { countLines, plural, relative } from "../shared/text";
import type { Session } from "./session";
import type { Store } from "./store";

/** Review, undo, rewind and fork of past turns. */
export class Turns {
  constructor(
    private readonly server: Server,
    private readonly session: Session,
    private readonly store: Store,
    private readonly diffs: Diffs,
  ) {}

  async show(turnId: string, path?: string): Promise<void> {
    const files = (await this.changes(turnId)).filter((file) => !path || file.path === path);
    if (!files.length) throw new Error("The earlier text of that file is no longer stored.");
    await this.diffs.showChanges(turnId, files);
  }

  async count(turnId: string): Promise<void> {
    const lines = new Map((await this.changes(turnId)).map((file) => [file.path, countLines(file.diff)]));
    this.store.transcript.update(
      "end",
      (end) => end.turnId === turnId,
      ({ changes }) => ({ changes: changes.map((file) => ({ ...file, lines: lines.get(file.path) })) }),
    );
    this.store.set();
  }

  /** With no id, the last turn whose changes still stand. */
  async undo(given?: string): Promise<void> {
    const ref = await this.session.ref();
    const { items } = this.store.transcript;
    const turnId = given ?? items.findLast((it) => it.kind === "end" && it.changes.some((c) => !c.undone))?.turnId;
    if (!turnId) throw new Error("There is nothing to undo: no turn of this chat has changes that still stand.");
    this.report(await this.server.request("zagent/turn/undo", { ...ref, turnId }));
  }

  async rewind(turnId: string): Promise<void> {
    const turn = { ...(await this.session.ref()), turnId };
    const dry = await this.server.request("zagent/session/rewind", { ...turn, scope: "files", dryRun: true });
    const kept = dry.conflicts.length ? `; leaves ${this.names(dry.conflicts)}, changed since` : "";
    const detail = `Restores ${this.names(dry.files) || "no file"}${kept}`;
    const choices: (QuickPickItem & Pick<RewindParams, "scope">)[] = [
      { scope: "both", label: "Conversation and files", detail },
      { scope: "conversation", label: "Conversation only", detail: "Leaves every file as it is" },
      { scope: "files", label: "Files only", detail },
    ];
    const offered = choices.filter(
      (choice) => dry.files.length + dry.conflicts.length || choice.scope === "conversation",
    );
    const choice = await window.showQuickPick(offered, { title: "Rewind to before this prompt" });
    if (!choice) return;
    const handBack = this.prompt(turnId);
    this.report(await this.server.request("zagent/session/rewind", { ...turn, scope: choice.scope }));
    if (choice.scope !== "files") handBack();
  }

  async fork(turnId: string): Promise<void> {
    const handBack = this.prompt(turnId);
    await this.session.fork((await this.session.ref()).sessionId, turnId);
    this.store.notice("info", "This is a copy. The original is among your past chats, and no file has changed.");
    handBack();
  }

  /** Remembers a turn's prompt, to put it in the box once the turn has left the chat. */
  private prompt(turnId: string): () => void {
    const item = this.store.transcript.items.find((item) => item.kind === "user" && item.turnId === turnId);
    return () => {
      if (item?.kind !== "user") return;
      const images = item.images.map((params) => ({ label: "Image", params }));
      this.store.draft(item.text, images);
    };
  }

  private async changes(turnId: string): Promise<ChangedFile[]> {
    return (await this.server.request("zagent/turn/changes", { ...(await this.session.ref()), turnId })).files;
  }

  private report({ files, conflicts }: Reverted): void {
    if (files.length) this.store.notice("info", `Restored ${plural(files.length, "file")}: ${this.names(files)}`);
    if (conflicts.length) {
      this.store.notice("warning", `Not restored, because later changes overlap: ${this.names(conflicts)}`);
    }
  }

  private names(paths: string[]): string {
    return paths.map((path) => relative(path, this.store.state.cwd)).join(", ");
  }
}
