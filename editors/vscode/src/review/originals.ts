// Read-only documents that show a file without its unreviewed hunks: the left side of its diff, and a stand-in for
// a file that has no lines to mark, such as a deleted or a binary one.
import { basename } from "node:path";
import {
  commands,
  Disposable,
  EventEmitter,
  Location,
  Position,
  Range,
  TabInputText,
  TabInputTextDiff,
  type TextEditor,
  Uri,
  window,
  workspace,
} from "vscode";
import { type FileHunks, type Hunk, linesOf, rowsOf, withoutHunks } from "./hunks";
import type { Review } from "./review";

export const ORIGINAL = "zagent-original";
const MAX_ROWS_ABOVE_PEEK = 10;

export const originalOf = (file: FileHunks): Uri => Uri.parse(file.uri).with({ scheme: ORIGINAL });
export const needsStandIn = ({ status, hunks }: FileHunks): boolean =>
  status === "deleted" || hunks.every((hunk) => hunk.summary);

/** The file whose hunks that document shows: itself, or the one that it stands in for. */
export function fileShownBy(review: Review, uri: Uri): FileHunks | undefined {
  if (uri.scheme !== ORIGINAL) return review.fileAt(uri);
  const file = review.fileAt(uri.with({ scheme: "file" }));
  return file && needsStandIn(file) ? file : undefined;
}

export function registerOriginals(review: Review): Disposable {
  const changes = new EventEmitter<Uri>();
  void closeReviewed(review);
  return Disposable.from(
    workspace.registerTextDocumentContentProvider(ORIGINAL, {
      onDidChange: changes.event,
      provideTextDocumentContent: (uri) => originalText(review, uri.with({ scheme: "file" })),
    }),
    review.onChange(() => {
      for (const { uri } of workspace.textDocuments) if (uri.scheme === ORIGINAL) changes.fire(uri);
      void closeReviewed(review);
    }),
  );
}

/** The right side is the real buffer, so it can be edited and its hunks kept or rejected there. */
export async function showDiff(files: FileHunks[]): Promise<void> {
  const [file, another] = files;
  if (!file) return;
  if (another) {
    const rows = files.map((shown) => {
      const uri = Uri.parse(shown.uri);
      return [uri, originalOf(shown), needsStandIn(shown) ? undefined : uri];
    });
    await commands.executeCommand("vscode.changes", "Unreviewed changes", rows);
  } else if (needsStandIn(file)) {
    await window.showTextDocument(originalOf(file));
  } else {
    const title = `${basename(file.path)} (unreviewed)`;
    await commands.executeCommand("vscode.diff", originalOf(file), Uri.parse(file.uri), title);
  }
}

/** Opens the original between the editor's lines, at those that the hunk removed. */
export async function peekRemoved({ document }: TextEditor, file: FileHunks, hunk: Hunk): Promise<void> {
  const above = file.hunks.slice(0, file.hunks.indexOf(hunk));
  const shift = above.reduce((sum, { before, after }) => sum + linesOf(before).length - linesOf(after).length, 0);
  const [first, removed] = [hunk.range.start.line + shift, linesOf(hunk.before)];
  const lines = new Range(first, 0, first + removed.length - 1, removed.at(-1)?.length ?? 0);
  const rows = rowsOf(hunk, document.lineCount);
  const at = new Position(Math.min(rows.last, rows.first + MAX_ROWS_ABOVE_PEEK), 0);
  await commands.executeCommand(
    "editor.action.peekLocations",
    document.uri,
    at,
    [new Location(originalOf(file), lines)],
    "peek",
  );
}

async function originalText(review: Review, uri: Uri): Promise<string> {
  await review.refresh();
  const file = review.fileAt(uri);
  if (file && needsStandIn(file)) return file.hunks[0]?.summary || (file.hunks[0]?.before ?? "");
  const [opened] = await Promise.allSettled([workspace.openTextDocument(uri)]);
  return opened.status === "fulfilled" ? withoutHunks(opened.value.getText(), file?.hunks ?? []) : "";
}

/** A diff with unsaved text stays: closing it would ask whether to save. */
async function closeReviewed(review: Review): Promise<void> {
  const reviewed = window.tabGroups.all
    .flatMap((group) => group.tabs)
    .filter(({ input, isDirty }) => {
      const uri = input instanceof TabInputTextDiff ? input.original : input instanceof TabInputText && input.uri;
      return uri && uri.scheme === ORIGINAL && !isDirty && !review.fileAt(uri.with({ scheme: "file" }));
    });
  if (reviewed.length) await window.tabGroups.close(reviewed, true);
}
