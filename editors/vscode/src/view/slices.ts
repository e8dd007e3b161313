// Cuts code into slices of whole lines, so that a long block is laid out and painted a slice at a time.

export type Span = [className: string, text: string];

const LINES = 20;

/** Text is cut at the same places whatever its spans. */
export function sliced(spans: Span[]): Span[][] {
  const slices: Span[][] = [[]];
  let lines = 0;
  for (const [name, text] of spans) {
    let start = 0;
    for (let end = text.indexOf("\n") + 1; end > 0; end = text.indexOf("\n", end) + 1) {
      if (++lines % LINES) continue;
      slices.at(-1)?.push([name, text.slice(start, end)]);
      slices.push([]);
      start = end;
    }
    if (start < text.length) slices.at(-1)?.push([name, text.slice(start)]);
  }
  return slices;
}
