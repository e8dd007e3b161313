// Colours the hunks in each visible editor. Between two lists, VS Code moves the marks with the typing.
import {
  type DecorationOptions,
  DecorationRangeBehavior,
  type DecorationRenderOptions,
  Disposable,
  MarkdownString,
  OverviewRulerLane,
  Range,
  type TextDocument,
  type TextEditor,
  ThemeColor,
  window,
} from "vscode";
import { fenced, headAndTail } from "../shared/text";
import { type FileHunks, type Hunk, hunksIn, linesOf, newWords, rowsOf } from "./hunks";
import { fileShownBy } from "./originals";
import type { Review } from "./review";

const MAX_HOVER_CHARS = 20_000;
const MAX_OLD_LINE_CHARS = 200;
const MAX_OLD_LINES = 40;

const REMOVED = new ThemeColor("editorGutter.deletedBackground");
const wholeLines = (ruler: string): DecorationRenderOptions => ({
  isWholeLine: true,
  overviewRulerColor: new ThemeColor(`editorOverviewRuler.${ruler}Foreground`),
  overviewRulerLane: OverviewRulerLane.Left,
});

const STYLES = {
  added: { ...wholeLines("added"), backgroundColor: new ThemeColor("diffEditor.insertedLineBackground") },
  deleted: { isWholeLine: true, backgroundColor: new ThemeColor("diffEditor.removedLineBackground") },
  gap: { ...wholeLines("deleted"), borderColor: REMOVED, borderStyle: "solid", borderWidth: "2px 0 0" },
  words: { backgroundColor: new ThemeColor("diffEditor.insertedTextBackground") },
} satisfies Record<string, DecorationRenderOptions>;

const OLD_LINE: DecorationRenderOptions = {
  after: {
    margin: "0 0 0 3ch",
    color: new ThemeColor("descriptionForeground"),
    backgroundColor: new ThemeColor("diffEditor.removedLineBackground"),
    textDecoration: "line-through",
  },
};

type Style = keyof typeof STYLES;

export function registerMarks(review: Review): Disposable {
  const types = Object.entries(STYLES).map(([style, options]) => {
    const rangeBehavior = DecorationRangeBehavior.ClosedClosed;
    return { style: style as Style, type: window.createTextEditorDecorationType({ ...options, rangeBehavior }) };
  });
  const oldLineType = window.createTextEditorDecorationType(OLD_LINE);
  const isOutdated = ({ document }: TextEditor) => review.fileAt(document.uri) && !review.isCurrent(document);
  // An editor with no column is a side of a diff, which has colours of its own.
  const fileIn = (editor: TextEditor) => (editor.viewColumn ? fileShownBy(review, editor.document.uri) : undefined);
  const drawOldLines = (editor: TextEditor) =>
    isOutdated(editor) || editor.setDecorations(oldLineType, oldLinesAtCursor(editor, fileIn(editor)));
  const drawAll = () => {
    for (const editor of window.visibleTextEditors.filter((visible) => !isOutdated(visible))) {
      const marks = marksOf(editor.document, fileIn(editor));
      for (const { style, type } of types) editor.setDecorations(type, marks[style]);
      drawOldLines(editor);
    }
  };
  return Disposable.from(
    ...types.map(({ type }) => type),
    oldLineType,
    review.onChange(drawAll),
    window.onDidChangeVisibleTextEditors(drawAll),
    window.onDidChangeTextEditorSelection(({ textEditor }) => drawOldLines(textEditor)),
  );
}

function marksOf(document: TextDocument, file?: FileHunks): Record<Style, DecorationOptions[]> {
  const marks: Record<Style, DecorationOptions[]> = { added: [], deleted: [], gap: [], words: [] };
  for (const hunk of file?.hunks.filter(({ summary }) => !summary) ?? []) {
    if (file?.status === "deleted") {
      marks.deleted.push({ range: new Range(0, 0, document.lineCount, 0) });
      break;
    }
    const { first, last } = rowsOf(hunk, document.lineCount);
    const range = new Range(first, 0, last, document.lineAt(last).text.length);
    marks[hunk.after ? "added" : "gap"].push({ range, hoverMessage: removedLines(hunk, document.languageId) });
    for (const { row, start, end } of newWords(hunk)) marks.words.push({ range: new Range(row, start, row, end) });
  }
  return marks;
}

/** Each beside the line that took its place, where that is plain: one for one, or one line that became several. */
function oldLinesAtCursor({ document, selection }: TextEditor, file?: FileHunks): DecorationOptions[] {
  const row = selection.active.line;
  const [hunk] = hunksIn(file?.hunks ?? [], { first: row, last: row }, document.lineCount);
  if (!hunk?.after) return [];
  const [before, { first, last }] = [linesOf(hunk.before), rowsOf(hunk, document.lineCount)];
  if (before.length > MAX_OLD_LINES || (before.length !== 1 && before.length !== last - first + 1)) return [];
  return before.map((line, offset) => {
    const { end } = document.lineAt(first + offset).range;
    const contentText = line.trim().slice(0, MAX_OLD_LINE_CHARS);
    return { range: new Range(end, end), renderOptions: { after: { contentText } } };
  });
}

function removedLines({ before }: Hunk, language: string): MarkdownString | undefined {
  if (!before) return undefined;
  return new MarkdownString(`It was:\n\n${fenced(headAndTail(before.slice(0, -1), MAX_HOVER_CHARS), language)}`);
}
