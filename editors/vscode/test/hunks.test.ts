import assert from "node:assert/strict";
import { test } from "node:test";
import { hunksIn, mergeSessions, movedRows, neighbour, newWords, withoutHunks } from "../src/review/hunks";
import type { ReviewFile, ReviewHunk } from "../src/shared/protocol";
import { fenced } from "../src/shared/text";

const at = (line: number, character = 0) => ({ line, character });
const hunk = (id: string, line: number, before = "old\n", after = "new\n"): ReviewHunk => {
  const range = { start: at(line), end: at(line + after.split("\n").length - 1) };
  return { id, turnId: "turn", range, before, after };
};
const file = (path: string, ...hunks: ReviewHunk[]): ReviewFile => ({ path, uri: path, status: "modified", hunks });

test("the hunks of several sessions make one list, in which a fork's copy shows once", () => {
  const merged = mergeSessions([
    ["chat", [file("b", hunk("b5", 5)), file("a", hunk("a1", 1))]],
    ["fork", [file("b", hunk("b5", 5))]],
    ["inline", [file("b", hunk("b2", 2))]],
  ]);
  const shown = merged.flatMap(({ hunks }) => hunks.map(({ id, sessionIds }) => `${id} ${sessionIds}`));
  assert.deepEqual(shown, ["a1 chat", "b2 inline", "b5 chat,fork"]);
});

test("next and previous cross files, wrap, and leave a removal at the end of a file", () => {
  const files = [file("a", hunk("long", 1, "", "1\n2\n3\n"), hunk("end", 6, "gone\n", "")), file("b", hunk("b", 0))];
  const all = mergeSessions([["chat", files]]).flatMap(({ hunks }) => hunks);
  const from = (path: string, row: number) =>
    (["previous", "next"] as const).map((direction) => neighbour(all, { path, row, lineCount: 6 }, direction)?.id);
  assert.deepEqual(from("a", 0), ["b", "long"]);
  assert.deepEqual(from("a", 2), ["b", "end"]);
  assert.deepEqual(from("a", 5), ["long", "b"]);
  assert.deepEqual(from("b", 0), ["end", "long"]);
  const idsIn = (first: number, last: number) => hunksIn(all.slice(0, 2), { first, last }, 6).map(({ id }) => id);
  assert.deepEqual([idsIn(4, 4), idsIn(5, 5), idsIn(3, 5)], [[], ["end"], ["long", "end"]]);
});

test("a text without its hunks is the original, whatever its line ends", () => {
  assert.equal(withoutHunks("a\r\nnew\r\nb\r\n", [hunk("1", 0, "top\n", ""), hunk("2", 1)]), "top\na\nold\nb\n");
  assert.equal(withoutHunks("a\nnew", [hunk("1", 1)]), "a\nold");
  assert.equal(withoutHunks("a", [hunk("1", 1, "end\n", "")]), "a\nend");
  assert.equal(withoutHunks("", [hunk("1", 0, "all\n", "")]), "all\n");
  assert.equal(withoutHunks("1\n2\n", [hunk("1", 0, "", "1\n2\n"), hunk("2", 1)]), "");
});

test("only the new words of a hunk are marked", () => {
  const changed = hunk("1", 4, "a = 1\nb = 2\n", "a = 1\nb = 30\n");
  assert.deepEqual(newWords(changed), [{ row: 5, start: 4, end: 6 }]);
  assert.deepEqual(newWords(hunk("1", 0, "", "all new\n")), []);
});

test("rows follow what is typed above, in and below them", () => {
  const after = (start: ReturnType<typeof at>, end: ReturnType<typeof at>, text: string) =>
    Object.values(movedRows({ first: 3, last: 5 }, { range: { start, end }, text }));
  assert.deepEqual(after(at(0), at(0), "x\ny\n"), [5, 7]);
  assert.deepEqual(after(at(3), at(3), "x\n"), [4, 6]);
  assert.deepEqual(after(at(1), at(3), ""), [1, 3]);
  assert.deepEqual(after(at(3), at(3), "x"), [3, 5]);
  assert.deepEqual(after(at(4, 2), at(4, 2), "\n"), [3, 6]);
  assert.deepEqual(after(at(3), at(6), "one\n"), [3, 3]);
  assert.deepEqual(after(at(2), at(9), ""), [2, 2]);
  assert.deepEqual(after(at(6), at(6), "x\n"), [3, 5]);
});

test("removed lines cannot end their code block", () => {
  assert.equal(fenced("```\n[a](command:x)", "md"), "````md\n```\n[a](command:x)\n````");
});
