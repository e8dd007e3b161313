// Finds the hunks at the cursor, and moves the cursor to a hunk.
import { Range, Selection, type TextEditor, TextEditorRevealType, Uri, window } from "vscode";
import { selectedLines } from "../editor/locations";
import { type FileHunks, type Hunk, hunksIn, neighbour, type Rows, rowsOf } from "./hunks";
import { fileShownBy, needsStandIn, originalOf } from "./originals";
import type { Review } from "./review";

/** Room for the buttons above a hunk, and for the start of a long one. */
const [ROWS_ABOVE, ROWS_BELOW] = [2, 10];

export function activeFile(review: Review): FileHunks | undefined {
  const editor = window.activeTextEditor;
  return editor && fileShownBy(review, editor.document.uri);
}

export function selectedRows(range: Range): Rows {
  const lines = selectedLines(range);
  return lines ? { first: lines.first - 1, last: lines.last - 1 } : { first: range.start.line, last: range.start.line };
}

export function hunksAtCursor(review: Review): Hunk[] {
  const [editor, file] = [window.activeTextEditor, activeFile(review)];
  if (!editor || !file) return [];
  if (needsStandIn(file)) return file.hunks;
  return hunksIn(file.hunks, selectedRows(editor.selection), editor.document.lineCount);
}

/** From a file that has no hunks, the first or the last of all. */
export function hunkBesideCursor(review: Review, direction: "next" | "previous"): Hunk | undefined {
  const [editor, file] = [window.activeTextEditor, activeFile(review)];
  if (!editor || !file) return review.hunks.at(direction === "next" ? 0 : -1);
  const row = needsStandIn(file) ? 0 : editor.selection.active.line;
  return neighbour(review.hunks, { path: file.path, row, lineCount: editor.document.lineCount }, direction);
}

export async function goTo(review: Review, hunk: Hunk): Promise<TextEditor | undefined> {
  const file = review.fileOf(hunk);
  if (!file) return undefined;
  const uri = needsStandIn(file) ? originalOf(file) : Uri.parse(file.uri);
  // It may be the right side of a diff, which showing the document would leave.
  const active = window.activeTextEditor;
  const isInDiff = active?.document.uri.toString() === uri.toString() && active.viewColumn === undefined;
  const editor = isInDiff ? active : await window.showTextDocument(uri);
  const { first, last } = rowsOf(hunk, editor.document.lineCount);
  const column = editor.document.lineAt(first).firstNonWhitespaceCharacterIndex;
  editor.selection = new Selection(first, column, first, column);
  const shown = new Range(Math.max(first - ROWS_ABOVE, 0), 0, Math.min(last, first + ROWS_BELOW), 0);
  editor.revealRange(shown, TextEditorRevealType.InCenterIfOutsideViewport);
  return editor;
}
