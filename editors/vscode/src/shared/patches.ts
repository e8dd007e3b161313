// How the view's list of items is kept equal to the extension's. A text that streams crosses once, not at each delta.
import type { Item } from "./items";

export interface Patch {
  length: number;
  /** By index: an item, or the text that the item there has gained. */
  changes: [number, Item | string][];
}

export function patchBetween(before: Item[], after: Item[]): Patch {
  const changes: Patch["changes"] = [];
  after.forEach((item, index) => {
    if (before[index] !== item) changes.push([index, gained(before[index], item) ?? item]);
  });
  return { length: after.length, changes };
}

export function patched(items: Item[], { length, changes }: Patch): Item[] {
  const next = items.slice(0, length);
  for (const [index, change] of changes) {
    const item = next[index];
    if (typeof change !== "string") next[index] = change;
    else if (item && "text" in item) next[index] = { ...item, text: item.text + change };
  }
  return next;
}

/** Ids start again in each chat, so they alone do not tell that it is the same item. */
function gained(before: Item | undefined, after: Item): string | undefined {
  if ((after.kind !== "text" && after.kind !== "reasoning") || before?.kind !== after.kind) return undefined;
  const grew = before.id === after.id && before.turnId === after.turnId && after.text.startsWith(before.text);
  return grew ? after.text.slice(before.text.length) : undefined;
}
