// Decides what in a reply is a link. It is a web page or a file; every other scheme stays text.

export interface Place {
  path: string;
  line?: number;
}

const LINE = /(?::|#L)(\d{1,7})(?:[-:]L?\d{1,7})?$/;
const FILE = /^(?:[A-Za-z]:)?[\p{L}\p{N}_@~./\\[\]+-]{0,300}\.([A-Za-z]\w{0,9})$/u;
const ENDINGS = new Set(
  `c cc cfg cjs cpp cs css go h hpp html ini java js json jsx kt lock lua md mjs php py pyi rb rs rst scss sh sql svelte
   swift toml ts tsx txt vue xml yaml yml zig`.split(/\s+/),
);

/** A path with a line number, as compilers and models write it in running text. */
export const PLACE_IN_TEXT = /((?<![\w./~:@-])[\w./~-]{1,200}\.[A-Za-z]\w{0,9}:\d{1,7}(?:[-:]\d{1,7})?)/;

export const isWebAddress = (href: string): boolean => /^https?:\/\/[^\s/]/i.test(href);

export function placeOfLink(href: string): Place | undefined {
  try {
    const place = withLine(decodeURIComponent(href).replace(/^file:\/\/(?:\/(?=[A-Za-z]:)|(?=\/))/i, ""));
    const path = place.path.replace(/#.*/, "");
    return path && !/^[\\/]{2}|:/.test(path.replace(/^[A-Za-z]:(?=[\\/])/, "")) ? { ...place, path } : undefined;
  } catch {
    return undefined;
  }
}

/** Stricter than a link, since `os.path` and `example.com:80` are no files. */
export function placeOfText(text: string): Place | undefined {
  const place = withLine(text);
  const ending = FILE.exec(place.path)?.[1];
  if (!ending || /^[\\/]{2}/.test(text)) return undefined;
  return ENDINGS.has(ending) || /[\\/]/.test(place.path) ? place : undefined;
}

function withLine(text: string): Place {
  const found = LINE.exec(text);
  return found ? { path: text.slice(0, found.index), line: Number(found[1]) } : { path: text };
}
