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
import { type FileHunks, type Hunk, linesOf, newWords, rowsOf } from "./hunks";
import { fileShownBy, ORIGINAL } from "./originals";
import type { Review } from "./review";

const MAX_HOVER_CHARS = 20_000;
const MAX_OLD_LINE_CHARS = 200;
/** Each old line beside its new one costs VS Code a style rule. */
const MAX_OLD_LINES = 200;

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
  oldLines: {
    after: {
      margin: "0 0 0 3ch",
      color: new ThemeColor("descriptionForeground"),
      backgroundColor: new ThemeColor("diffEditor.removedLineBackground"),
      textDecoration: "line-through",
    },
  },
} satisfies Record<string, DecorationRenderOptions>;

type Style = keyof typeof STYLES;

export function registerMarks(review: Review): Disposable {
  const types = Object.entries(STYLES).map(([style, options]) => {
    const rangeBehavior = DecorationRangeBehavior.ClosedClosed;
    return { style: style as Style, type: window.createTextEditorDecorationType({ ...options, rangeBehavior }) };
  });
  const draw = (editor: TextEditor) => {
    const { document } = editor;
    const file = fileShownBy(review, document.uri);
    if (file && document.uri.scheme !== ORIGINAL && !review.isCurrent(document)) return;
    const marks = marksOf(document, file);
    for (const { style, type } of types) editor.setDecorations(type, marks[style]);
  };
  const drawAll = () => window.visibleTextEditors.forEach(draw);
  return Disposable.from(
    ...types.map(({ type }) => type),
    review.onChange(drawAll),
    window.onDidChangeVisibleTextEditors(drawAll),
  );
}

function marksOf(document: TextDocument, file?: FileHunks): Record<Style, DecorationOptions[]> {
  const marks: Record<Style, DecorationOptions[]> = { added: [], deleted: [], gap: [], words: [], oldLines: [] };
  const endOf = (row: number) => document.lineAt(row).range.end;
  for (const hunk of file?.hunks.filter(({ summary }) => !summary) ?? []) {
    if (file?.status === "deleted") {
      marks.deleted.push({ range: new Range(0, 0, document.lineCount, 0) });
      break;
    }
    const { first, last } = rowsOf(hunk, document.lineCount);
    const range = new Range(first, 0, last, endOf(last).character);
    marks[hunk.after ? "added" : "gap"].push({ range, hoverMessage: removedLines(hunk, document.languageId) });
    for (const { row, start, end } of newWords(hunk)) marks.words.push({ range: new Range(row, start, row, end) });

    const before = linesOf(hunk.before);
    if (!hunk.after || before.length > last - first + 1 || marks.oldLines.length + before.length > MAX_OLD_LINES)
      continue;
    for (const [offset, line] of before.entries()) {
      const [end, contentText] = [endOf(first + offset), line.trim().slice(0, MAX_OLD_LINE_CHARS)];
      if (contentText) marks.oldLines.push({ range: new Range(end, end), renderOptions: { after: { contentText } } });
    }
  }
  return marks;
}

function removedLines({ before }: Hunk, language: string): MarkdownString | undefined {
  if (!before) return undefined;
  return new MarkdownString(`It was:\n\n${fenced(headAndTail(before.slice(0, -1), MAX_HOVER_CHARS), language)}`);
}
