// Undo and redo. Each is tried first, and the user is asked if only a part of it can be done.
// The server knows what each session can redo. This knows in which order the sessions took things back.
import { commands, window, workspace } from "vscode";
import type { Session } from "../chat/session";
import type { Store } from "../chat/store";
import type { Server } from "../server/server";
import type { Reverted, RewindTriggered } from "../shared/protocol";
import { withoutLinks } from "../shared/text";

const MAX_NAMES = 5;

export class Undo {
  /** For each undo, reject or rewind, the ids of the sessions that it was made in. */
  private readonly redoable: string[][] = [];
  private isBusy = false;

  constructor(
    private readonly server: Server,
    private readonly session: Session,
    private readonly store: Store,
    private readonly isChatVisible: () => boolean,
  ) {}

  /** With no id, the chat's last turn whose changes still stand. */
  undo(turnId?: string): Promise<void> {
    return this.onceAtATime(async () => {
      const ref = await this.session.ref();
      const dry = await this.server.request("zagent/turn/undo", { ...ref, turnId, dryRun: true });
      if (!(await confirmIfPartial("Undo", dry))) return;
      const done = await this.server.request("zagent/turn/undo", { ...ref, turnId: dry.turnId ?? turnId });
      // The chat has the same in its notices.
      if (this.isChatVisible()) return;
      const opening = done.files.length ? `Undid ${turnName(done)}.` : `Nothing of ${turnName(done)} was undone.`;
      void announce([opening, ...details("Undo", done)].join(" "), { canRedo: done.files.length > 0 });
    });
  }

  /** Takes back the last undo, reject or rewind in this window, else the chat's last. */
  redo(): Promise<void> {
    return this.onceAtATime(async () => {
      const last = this.redoable.pop();
      const sessionIds = last ?? [(await this.session.ref()).sessionId];
      for (let sessionId = sessionIds.at(-1); sessionId; sessionId = sessionIds.at(-1)) {
        if (!(await this.redoIn(sessionId))) return void (last && this.redoable.push(last));
        sessionIds.pop();
      }
      this.store.set({ redoLabel: null });
    });
  }

  /** Notes something that Redo would take back. With `announce`, a notification says so if the chat cannot. */
  record(label: string, sessionIds: string[], options = { announce: false }): void {
    this.redoable.push(sessionIds);
    this.store.set({ redoLabel: label });
    if (options.announce && !this.isChatVisible()) void announce(`${label}.`, { canRedo: true });
  }

  /** For an undo or a rewind, whether by a button or by a slash command. */
  onRewind(sessionId: string, rewind: RewindTriggered): void {
    if (!rewind.files.length) return;
    this.record(`${rewind.scope === "undo" ? "Undid" : "Rewound to before"} ${turnName(rewind)}`, [sessionId]);
  }

  /** Returns whether the user went through with it. */
  private async redoIn(sessionId: string): Promise<boolean> {
    // A chat that the user has left may have been closed since.
    await this.server.request("zagent/session/resume", { sessionId });
    const dry = await this.server.request("zagent/turn/redo", { sessionId, dryRun: true });
    if (!(await confirmIfPartial("Redo", dry))) return false;
    const done = await this.server.request("zagent/turn/redo", { sessionId });
    const message = done.files.length
      ? `Restored the changes of ${turnName(done)} to ${fileNames(done.files)}.`
      : `Nothing was redone. ${details("Redo", done).join(" ")}`;
    if (this.isChatVisible()) this.store.notice("info", message);
    else void announce(message);
    return true;
  }

  /** A double click must not take back two turns. */
  private async onceAtATime(work: () => Promise<void>): Promise<void> {
    if (this.isBusy) return;
    this.isBusy = true;
    try {
      await work();
    } finally {
      this.isBusy = false;
    }
  }
}

export function fileNames(paths: string[]): string {
  const names = paths.slice(0, MAX_NAMES).map((path) => workspace.asRelativePath(path));
  return names.join(", ") + (paths.length > MAX_NAMES ? ` and ${paths.length - MAX_NAMES} more` : "");
}

const turnName = ({ prompt }: { prompt?: string }) => (prompt ? `the turn “${prompt}”` : "the turn");

function details(action: "Undo" | "Redo", { conflicts, expired = [], notCovered = [] }: Reverted): string[] {
  const cannot = action === "Undo" ? "Cannot take back" : "Cannot restore";
  const changed = conflicts.filter((path) => !expired.includes(path));
  return [
    changed.length ? `${cannot}: ${fileNames(changed)}, changed since.` : "",
    expired.length ? `${cannot}: ${fileNames(expired)}, whose earlier text is no longer stored.` : "",
    notCovered.length ? `Not covered: ${notCovered.join("; ")}.` : "",
  ].filter(Boolean);
}

async function confirmIfPartial(action: "Undo" | "Redo", dry: Reverted): Promise<boolean> {
  if (!dry.files.length || !dry.conflicts.length) return true;
  const possible = `${action === "Undo" ? "Takes back" : "Restores"}: ${fileNames(dry.files)}.`;
  const options = { modal: true, detail: [possible, ...details(action, dry)].join("\n\n") };
  const question = withoutLinks(`${action} only part of ${turnName(dry)}?`);
  return (await window.showWarningMessage(question, options, `${action} That Part`)) !== undefined;
}

async function announce(message: string, { canRedo } = { canRedo: false }): Promise<void> {
  const choice = await window.showInformationMessage(withoutLinks(message), ...(canRedo ? ["Redo"] : []));
  if (choice) await commands.executeCommand("zagent.redo");
}
