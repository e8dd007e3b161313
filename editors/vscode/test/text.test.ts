import assert from "node:assert/strict";
import { test } from "node:test";
import { findLines } from "../src/editor/lines";
import { merged } from "../src/shared/draft";
import { countLines, diffLines, escapeInvisible, plainOutput, relative, withoutLinks } from "../src/shared/text";
import { complete, wordAt } from "../src/view/draft";
import { type Span, sliced } from "../src/view/slices";

test("a changed line that looks like a header is counted", () => {
  const diff = "--- a/x\n+++ b/x\n@@ -1,2 +1,2 @@\n--- comment\n+++ i\n same\n";
  assert.deepEqual(countLines(diff), { added: 1, removed: 1 });
});

test("a diff shows its hunks, and whatever else it says", () => {
  const texts = (diff: string) => diffLines(diff).map(({ text }) => text);
  assert.deepEqual(texts("--- a/x\n+++ b/x\n@@ -1 +1 @@\n-a\n+b\n@@ -9 +9 @@\n c\n"), ["a", "b", "line 9", "c"]);
  assert.deepEqual(texts("rename from x\nrename to y\n"), ["rename from x", "rename to y"]);
});

test("attached lines are found where they have moved to", () => {
  assert.deepEqual(findLines("new\r\na\r\nb\r\n", "a\nb", 1), { first: 2, last: 3 });
  assert.deepEqual(findLines("a\nx\nx\nx\na\n", "a", 4), { first: 5, last: 5 });
  assert.deepEqual(findLines("a", "a", 50), { first: 1, last: 1 });
  assert.equal(findLines("ab\n", "a", 1), undefined);
});

test("output loses colour codes and overwritten lines, and keeps brackets", () => {
  assert.equal(plainOutput("\x1b[1;31mred\x1b[0m\r\n10%\r100%\n[ok]\n"), "red\n100%\n[ok]");
});

test("characters that hide text are spelt out", () => {
  assert.equal(escapeInvisible("a\u202eb\rc\n\té"), "a‹U+202E›b‹U+000D›c\n\té");
});

test("a notification holds no link", () => {
  assert.equal(withoutLinks("[x](command:a)"), "[x] (command:a)");
});

test("a path is relative only to a folder that holds it", () => {
  assert.deepEqual([relative("/p/a", "/p"), relative("/pq/a", "/p"), relative("/a", "")], ["a", "/pq/a", "/a"]);
  assert.equal(relative("C:\\p\\a", "c:\\p"), "a");
});

test("the word to complete", () => {
  const cases = { "/co": "/co", "see /co": "", "/tmp/x": "", "see @src/a": "@src/a", "me@host": "", "看@a": "@a" };
  for (const [text, word] of Object.entries(cases)) assert.equal(wordAt(text, text.length), word, text);
  assert.deepEqual(complete("see @a now", 6, "@src/a.py"), { text: "see @src/a.py now", caret: 14 });
});

test("text that comes back joins the draft", () => {
  const file = { kind: "file" as const, name: "a", path: "/a" };
  const draft = merged({ text: "new", attachments: [file] }, { text: "old", attachments: [{ ...file }] });
  assert.deepEqual(draft, { text: "new\n\nold", attachments: [file] });
});

test("coloured code is sliced where plain code is, and nothing is lost", () => {
  const spans = Array.from({ length: 50 }, (_, index): Span => [`c${index}`, `a${"\n".repeat(index % 4)}b`]);
  const texts = (slices: Span[][]) => slices.map((slice) => slice.map(([, text]) => text).join(""));
  const [whole = ""] = texts([spans]);
  assert.deepEqual(texts(sliced(spans)), texts(sliced([["", whole]])));
  assert.deepEqual([sliced(spans).length, texts(sliced(spans)).join("")], [4, whole]);
});
