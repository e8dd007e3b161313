// The unreviewed hunks of several sessions as one list, and the arithmetic on it. Nothing here knows VS Code.
import { diffWordsWithSpace } from "diff";
import type { Range, ReviewFile, ReviewHunk } from "../shared/protocol";
import { withLf } from "../shared/text";

const MAX_COMPARED_CHARS = 4000;
const MAX_WORD_EDITS = 100;

export interface Hunk extends ReviewHunk, Pick<ReviewFile, "path" | "status"> {
  /** More than one where a fork has the hunk of its original. */
  sessionIds: string[];
}

export interface FileHunks extends ReviewFile {
  hunks: Hunk[];
}

/** Counted from 0, and `last` is one of them. */
export interface Rows {
  first: number;
  last: number;
}

/** The files are sorted by path, and their hunks by line. */
export function mergeSessions(lists: Iterable<[sessionId: string, files: ReviewFile[]]>): FileHunks[] {
  const files = new Map<string, { file: ReviewFile; hunks: Map<string, Hunk> }>();
  for (const [sessionId, listed] of lists) {
    for (const file of listed) {
      const merged = files.get(file.path) ?? { file, hunks: new Map<string, Hunk>() };
      files.set(file.path, merged);
      for (const hunk of file.hunks) {
        const sessionIds = [...(merged.hunks.get(hunk.id)?.sessionIds ?? []), sessionId];
        merged.hunks.set(hunk.id, { ...hunk, path: file.path, status: file.status, sessionIds });
      }
    }
  }
  const byLine = (a: Hunk, b: Hunk) => a.range.start.line - b.range.start.line;
  return [...files.values()]
    .map(({ file, hunks }) => ({ ...file, hunks: [...hunks.values()].sort(byLine) }))
    .sort((a, b) => (a.path < b.path ? -1 : 1));
}

export const linesOf = (text: string): string[] => text.split("\n").slice(0, -1);

/** Where a hunk shows. One that only removes lines shows on the line that follows them, or on the last. */
export function rowsOf({ range: { start, end } }: ReviewHunk, lineCount: number): Rows {
  const clamp = (row: number) => Math.min(row, lineCount - 1);
  return { first: clamp(start.line), last: clamp(Math.max(start.line, end.line - 1)) };
}

export function hunksIn(hunks: Hunk[], { first, last }: Rows, lineCount: number): Hunk[] {
  return hunks.filter((hunk) => {
    const rows = rowsOf(hunk, lineCount);
    return rows.first <= last && rows.last >= first;
  });
}

/** The nearest hunk below or above a row, across files and around the end. */
export function neighbour(
  all: Hunk[],
  from: { path: string; row: number; lineCount: number },
  direction: "next" | "previous",
): Hunk | undefined {
  const { path, row, lineCount } = from;
  if (direction === "next")
    return all.find((hunk) => (hunk.path === path ? rowsOf(hunk, lineCount).first > row : hunk.path > path)) ?? all[0];
  const isAbove = (hunk: Hunk) => (hunk.path === path ? rowsOf(hunk, lineCount).last < row : hunk.path < path);
  return all.findLast(isAbove) ?? all.at(-1);
}

/** The text without those hunks, with LF line ends. Of two sessions' hunks that overlap, the upper one counts. */
export function withoutHunks(text: string, hunks: ReviewHunk[]): string {
  const lines = withLf(text).split(/(?<=\n)/);
  let [result, row] = ["", 0];
  for (const { range, before } of hunks) {
    if (range.start.line < row) continue;
    result += lines.slice(row, range.start.line).join("");
    if (before && result && !result.endsWith("\n")) result += "\n";
    result += before;
    row = range.end.line;
  }
  result += lines.slice(row).join("");
  return text && !text.endsWith("\n") ? result.replace(/\n$/, "") : result;
}

/** The words of `after` that are new. None where the hunk is too large or too different for that to help. */
export function newWords({ range, before, after }: ReviewHunk): { row: number; start: number; end: number }[] {
  if (!before || before.length + after.length > MAX_COMPARED_CHARS) return [];
  const words = [];
  let [row, column] = [range.start.line, 0];
  for (const { value, added, removed } of diffWordsWithSpace(before, after, { maxEditLength: MAX_WORD_EDITS }) ?? []) {
    if (removed) continue;
    for (const [index, piece] of value.split("\n").entries()) {
      if (index) [row, column] = [row + 1, 0];
      if (added && piece) words.push({ row, start: column, end: column + piece.length });
      column += piece.length;
    }
  }
  return words;
}

/** Where those rows are after one change to their document. Rows that it replaces become those of the new text. */
export function movedRows(
  { first, last }: Rows,
  { range: { start, end }, text }: { range: Range; text: string },
): Rows {
  const breaks = text.split("\n").length - 1;
  const shift = breaks - (end.line - start.line);
  const endsAtLineStart = end.character === 0 && (text ? text.endsWith("\n") : start.character === 0);
  if (end.line < first || (end.line === first && endsAtLineStart)) return { first: first + shift, last: last + shift };
  if (start.line > last) return { first, last };
  const top = Math.min(first, start.line);
  return {
    first: top,
    last: Math.max(top, end.line > last ? start.line + breaks - Number(endsAtLineStart) : last + shift),
  };
}
