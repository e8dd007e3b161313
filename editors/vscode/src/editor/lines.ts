// Cuts lines out of a text, and finds them again after the text has been edited.
import type { LineRange } from "../shared/protocol";

const split = (text: string) => text.split(/\r\n|\r|\n/);

export const linesAt = (text: string, { first, last }: LineRange): string =>
  split(text)
    .slice(first - 1, last)
    .join("\n");

/** Where `wanted` stands as whole lines. Of several places, the nearest to where it stood. */
export function findLines(text: string, wanted: string, stoodAt: number): LineRange | undefined {
  const [lines, wantedLines] = [split(text), split(wanted)];
  const startsAt = (first: number) => wantedLines.every((line, offset) => lines[first - 1 + offset] === line);
  for (let distance = 0; distance < Math.max(lines.length, stoodAt); distance++) {
    const first = [stoodAt + distance, stoodAt - distance].find(startsAt);
    if (first) return { first, last: first + wantedLines.length - 1 };
  }
  return undefined;
}
