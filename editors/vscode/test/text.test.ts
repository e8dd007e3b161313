import assert from "node:assert/strict";
import { test } from "node:test";
import { countLines, diffLines, escapeInvisible, plainOutput, relative, withoutLinks } from "../src/shared/text";
import { complete, merged, wordAt } from "../src/view/draft";
import { type Span, sliced } from "../src/view/slices";

test("a changed line that looks like a header is counted", () => {
  const diff = "--- a/x\n+++ b/x\n@@ -1,2 +1,2 @@\n--- comment\n+++ i\n same\n--- a/y\n+++ b/y\n@@ -0,0 +1 @@\n+y\n";
  assert.deepEqual(countLines(diff), { added: 2, removed: 1 });
});

test("a diff of several files names each", () => {
  const one = "--- a/x\n+++ b/x\n@@ -1 +1 @@\n-a\n+b\n";
  const texts = (diff: string) => diffLines(diff).map(({ text }) => text);
  assert.deepEqual(texts(one), ["a", "b"]);
  assert.deepEqual(texts(`${one}--- a/y\n+++ /dev/null\n`), ["x", "line 1", "a", "b", "delete y"]);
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
  const file = { label: "a", params: { uri: "file:///a" } };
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
