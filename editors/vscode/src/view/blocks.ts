// Parses Markdown as it streams. All but the last two top-level blocks are settled, and are not parsed again.
import markdownIt, { type Token } from "markdown-it";

export interface Parsed {
  source: string;
  /** The tokens of each top-level block. A settled block keeps its identity. */
  blocks: Token[][];
  settledBlocks: number;
  settledLength: number;
}

const parser = markdownIt({ html: false, linkify: true });
// `setup.py` and `README.md` end in the domains of countries.
parser.linkify.set({ fuzzyLink: false, fuzzyEmail: false });
// What becomes of a link is decided where it is drawn.
parser.validateLink = () => true;

const DEFINITION = /^ {0,3}\[[^\]\n]{1,200}\]:/m;

export function parse(text: string, earlier?: Parsed): Parsed {
  const source = text.replace(/\r\n?/g, "\n");
  // The definition of a link reaches into every block.
  const kept = earlier && source.startsWith(earlier.source) && !DEFINITION.test(source) ? earlier : undefined;
  const start = kept?.settledLength ?? 0;
  const fresh: Token[][] = [];
  // A slice keeps its whole string alive, so without the copy each block would hold the reply as it then was.
  for (const token of parser.parse(structuredClone(source.slice(start)), {})) {
    if (token.level === 0 && token.nesting >= 0) fresh.push([]);
    fresh.at(-1)?.push(token);
  }
  // The last block may yet join the one before it, as the next item of a list does.
  const settling = Math.max(0, fresh.length - 2);
  let settledLength = start;
  for (let line = settling && (fresh[settling]?.[0]?.map?.[0] ?? 0); line > 0; line--) {
    settledLength = source.indexOf("\n", settledLength) + 1;
  }
  const settled = kept?.blocks.slice(0, kept.settledBlocks) ?? [];
  return { source, blocks: [...settled, ...fresh], settledBlocks: settled.length + settling, settledLength };
}
