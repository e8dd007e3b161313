// Puts the review and the inline edit together, and gives the commands that they answer to.
import { Disposable, Range, Uri, workspace } from "vscode";
import type { Store } from "../chat/store";
import type { Server } from "../server/server";
import type { Range as ProtocolRange } from "../shared/protocol";
import { openSessionIds } from "../shared/state";
import { ReviewCommands } from "./commands";
import { hunksAtCursor } from "./cursor";
import { Decisions } from "./decisions";
import type { Hunk } from "./hunks";
import { InlineEdits } from "./inline";
import { registerLenses } from "./lenses";
import { registerMarks } from "./marks";
import { registerOriginals } from "./originals";
import type { Review } from "./review";
import { showReviewStatus } from "./status";
import type { Undo } from "./undo";

export type CommandTable = Record<string, (...args: never[]) => unknown>;

export function registerReview(server: Server, store: Store, review: Review, undo: Undo) {
  const isInline = ({ sessionIds }: Hunk) => !openSessionIds(store.state).some((id) => sessionIds.includes(id));
  const actions = new ReviewCommands(review, new Decisions(server, review, undo), isInline);
  const inline = new InlineEdits(server, store, review, isInline);

  const commands: CommandTable = {
    review: (hunkId: unknown) => actions.menu(hunkId),
    nextHunk: () => actions.move("next"),
    previousHunk: () => actions.move("previous"),
    reviewFile: (uri: string) => actions.open(uri),
    keep: (hunkId: unknown) => actions.decide("keep", "hunks", hunkId),
    keepFile: (uri: unknown) => actions.decide("keep", "file", uri),
    keepTurn: () => actions.decide("keep", "turn"),
    keepAll: () => actions.decide("keep", "all"),
    reject: (hunkId: unknown) => actions.decide("reject", "hunks", hunkId),
    rejectFile: (uri: unknown) => actions.decide("reject", "file", uri),
    rejectTurn: () => actions.decide("reject", "turn"),
    rejectAll: () => actions.decide("reject", "all"),
    // An inline edit has no conversation in which a comment would be read.
    rejectWithComment: (hunkId: unknown) =>
      !hunkId && hunksAtCursor(review).some(isInline)
        ? inline.edit()
        : actions.decide("rejectWithComment", "hunks", hunkId),
    showRemoved: (hunkId: unknown) => actions.showRemoved(hunkId),
    diffFile: (uri: unknown) => actions.showDiff("file", uri),
    diffAll: () => actions.showDiff("all"),
    redo: () => undo.redo(),
    edit: async (text: unknown, uri: unknown, range?: ProtocolRange) => {
      const instruction = typeof text === "string" ? text : undefined;
      if (typeof uri !== "string" || !range) return inline.edit(instruction);
      const selection = new Range(range.start.line, range.start.character, range.end.line, range.end.character);
      return inline.edit(instruction, { document: await workspace.openTextDocument(Uri.parse(uri)), selection });
    },
    refine: (hunkId: unknown) => inline.refine(hunkId),
    cancelEdit: (edit: unknown) => inline.cancel(edit),
  };

  let { status } = store.state;
  let open: string[] = [];
  const followChats = () => {
    const [before, wasRunning] = [open, status.running];
    [open, status] = [openSessionIds(store.state), store.state.status];
    const changed = [...before.filter((id) => !open.includes(id)), ...open.filter((id) => !before.includes(id))];
    if (changed.length && open.length) void review.refresh(...changed);
    if (status.running && !wasRunning && store.state.redoLabel) store.set({ redoLabel: null });
  };

  const disposable = Disposable.from(
    review.register(),
    inline.register(),
    registerOriginals(review),
    registerMarks(review),
    registerLenses(review, isInline),
    showReviewStatus(review, store),
    store.onChange(followChats),
  );
  return { commands, disposable };
}
