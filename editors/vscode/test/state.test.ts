import assert from "node:assert/strict";
import { test } from "node:test";
import { applyUpdates, INITIAL_STATE, type Item, type Update } from "../src/shared/state";

const text = (id: string, words = id): Item => ({ kind: "text", id, text: words });
const start = { ...INITIAL_STATE, items: [text("a"), text("b")], cursor: "a" };
const after = (...updates: Update[]) => applyUpdates(start, updates).items.map((item) => item.text);

test("each change of the server's is applied in order", () => {
  assert.deepEqual(after({ op: "add", item: text("c") }, { op: "append", id: "c", text: "!" }), ["a", "b", "c!"]);
  assert.deepEqual(after({ op: "add", item: text("c"), before: "b" }), ["a", "c", "b"]);
  assert.deepEqual(after({ op: "update", item: text("a", "new") }, { op: "remove", id: "b" }), ["new"]);
});

test("a change to an item that was not fetched, or of an unknown kind, is ignored", () => {
  const unknown = { op: "later" } as unknown as Update;
  assert.equal(applyUpdates(start, [{ op: "update", item: text("z") }, { op: "remove", id: "z" }, unknown]), start);
});

test("an item that did not change stays the same object, so it is not drawn again", () => {
  assert.equal(applyUpdates(start, [{ op: "append", id: "b", text: "!" }]).items[0], start.items[0]);
});

test("a page goes on top, and a reset replaces the pages and their cursor", () => {
  const paged = applyUpdates(start, [{ op: "prepend", page: { items: [text("0")], cursor: "0" } }]);
  assert.deepEqual([paged.items.map(({ id }) => id), paged.cursor], [["0", "a", "b"], "0"]);
  const reset = applyUpdates(paged, [{ op: "reset", items: [text("x")] }]);
  assert.deepEqual([reset.items, reset.cursor], [[text("x")], undefined]);
});
