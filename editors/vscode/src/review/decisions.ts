// Keeps and rejects hunks, each in the session that it belongs to.
import { basename } from "node:path";
import { window } from "vscode";
import type { Server } from "../server/server";
import type { KeepParams } from "../shared/protocol";
import { plural, withoutLinks } from "../shared/text";
import type { Hunk } from "./hunks";
import type { Review } from "./review";
import { fileNames, type Undo } from "./undo";

/** Some hunks, and what the user asked for: these very ones, or all of their file, their turn or the review. */
export interface Choice {
  scope: "hunks" | "file" | "turn" | "all";
  hunks: Hunk[];
}

export class Decisions {
  constructor(
    private readonly server: Server,
    private readonly review: Review,
    private readonly undo: Undo,
  ) {}

  /** By id, so that a hunk which arrives meanwhile is not kept unseen. */
  async keep({ hunks }: Choice): Promise<void> {
    const sessions = bySession(hunks, (hunk) => hunk.sessionIds);
    try {
      for (const [sessionId, own] of sessions)
        await this.server.request("zagent/review/keep", { sessionId, hunkIds: own.map(({ id }) => id) });
    } finally {
      await this.review.refresh(...sessions.keys());
    }
  }

  /** Returns whether the user went through with it. */
  async reject({ scope, hunks }: Choice, comment?: string): Promise<boolean> {
    if (scope === "hunks" && hunks.some(({ edited }) => edited) && !(await confirmDroppingTyping())) return false;
    // What one session changed in another's hunk counts there as typing, so it has to go first.
    const edited = (own: Hunk[]) => own.filter((hunk) => hunk.edited).length;
    const sessions = [...bySession(hunks, (hunk) => hunk.sessionIds.slice(-1))];
    sessions.sort(([, a], [, b]) => edited(a) - edited(b));
    const [rejected, conflicts, sessionIds]: [Set<string>, Set<string>, string[]] = [new Set(), new Set(), []];
    try {
      for (const [sessionId, own] of sessions) {
        const params = { sessionId, ...selectionOf({ scope, hunks: own }), comment };
        const outcome = await this.server.request("zagent/review/reject", params);
        for (const path of outcome.files) rejected.add(path);
        for (const path of outcome.conflicts) conflicts.add(path);
        if (outcome.files.length) sessionIds.push(sessionId);
      }
    } finally {
      const [only = "", another] = rejected;
      const where = another ? plural(rejected.size, "file") : basename(only);
      const label = scope === "hunks" ? `Rejected ${plural(hunks.length, "hunk")} in ${where}` : `Rejected ${where}`;
      if (rejected.size) this.undo.record(label, sessionIds, { announce: scope !== "hunks" });
      await this.review.refresh(...hunks.flatMap((hunk) => hunk.sessionIds));
    }
    if (conflicts.size) {
      const message = `Some hunks stay in ${fileNames([...conflicts])}: other changes overlap them. Reject each by itself.`;
      void window.showWarningMessage(withoutLinks(message));
    }
    return true;
  }
}

/** Only a hunk that is named by its id loses the user's typing, so a wider scope names none. */
function selectionOf({ scope, hunks }: Choice): Omit<KeepParams, "sessionId"> {
  if (scope === "hunks") return { hunkIds: hunks.map(({ id }) => id) };
  const paths = [...new Set(hunks.map(({ path }) => path))];
  return { paths, turnId: scope === "turn" ? hunks[0]?.turnId : undefined };
}

function bySession(hunks: Hunk[], sessionsOf: (hunk: Hunk) => string[]): Map<string, Hunk[]> {
  const groups = new Map<string, Hunk[]>();
  for (const hunk of hunks) {
    for (const sessionId of sessionsOf(hunk)) {
      const group = groups.get(sessionId) ?? [];
      group.push(hunk);
      groups.set(sessionId, group);
    }
  }
  return groups;
}

async function confirmDroppingTyping(): Promise<boolean> {
  const options = { modal: true, detail: "What you typed in it goes too. Redo brings it back." };
  return (await window.showWarningMessage("Reject a hunk that you have typed in?", options, "Reject")) !== undefined;
}
