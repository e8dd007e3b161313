// Reports the review outside the buffers: in the status bar, above the chat's prompt, and in the context keys that
// turn on its keys and buttons.
import { commands, Disposable, StatusBarAlignment, Uri, window, workspace } from "vscode";
import type { Store } from "../chat/store";
import type { ChangedFileRow } from "../shared/state";
import { plural } from "../shared/text";
import { activeFile } from "./cursor";
import { type FileHunks, linesOf } from "./hunks";
import type { Review } from "./review";

export function showReviewStatus(review: Review, store: Store): Disposable {
  const item = window.createStatusBarItem("zagent.review", StatusBarAlignment.Right, 101);
  item.name = "zagent review";
  item.command = "zagent.review";
  const draw = () => {
    const { files, hunks } = review;
    const changedFiles = files.map(rowOf);
    if (JSON.stringify(changedFiles) === JSON.stringify(store.state.changedFiles)) return;
    store.set({ changedFiles });
    item.text = `$(diff) ${hunks.length} to review`;
    item.tooltip = `${plural(hunks.length, "unreviewed hunk")} in ${plural(files.length, "file")}`;
    if (hunks.length) item.show();
    else item.hide();
    void commands.executeCommand("setContext", "zagent.hasHunks", hunks.length > 0);
  };
  const markEditor = () => commands.executeCommand("setContext", "zagent.editorHasHunks", !!activeFile(review));
  return Disposable.from(
    item,
    review.onChange(draw),
    review.onChange(markEditor),
    window.onDidChangeActiveTextEditor(markEditor),
  );
}

function rowOf({ uri, status, hunks }: FileHunks): ChangedFileRow {
  const count = (side: "before" | "after") => hunks.reduce((sum, hunk) => sum + linesOf(hunk[side]).length, 0);
  const [name, summary] = [workspace.asRelativePath(Uri.parse(uri)), hunks[0]?.summary ?? ""];
  return { uri, name, status, summary, hunks: hunks.length, added: count("after"), removed: count("before") };
}
