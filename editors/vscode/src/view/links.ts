// Decides what in a reply is a link. It is a web page or a file; every other scheme stays text.

export interface FileLocation {
  path: string;
  line?: number;
}

const LINE = /(?::|#L)(\d{1,7})(?:[-:]L?\d{1,7})?$/;
const FILE = /^(?:[A-Za-z]:)?[\p{L}\p{N}_@~./\\[\]+-]{0,300}\.([A-Za-z]\w{0,9})$/u;
const EXTENSIONS = new Set(
  `c cc cfg cjs cpp cs css go h hpp html ini java js json jsx kt lock lua md mjs php py pyi rb rs rst scss sh sql svelte
   swift toml ts tsx txt vue xml yaml yml zig`.split(/\s+/),
);

/** A path with a line number, as compilers and models write it in running text. */
export const LOCATION_IN_TEXT = /((?<![\w./~:@-])[\w./~-]{1,200}\.[A-Za-z]\w{0,9}:\d{1,7}(?:[-:]\d{1,7})?)/;

/** The punctuation of the sentence around it is no part of it. */
export const WEB_ADDRESS_IN_TEXT = /(https?:\/\/[^\s<>"]*[\w/=-])/;

export const isWebAddress = (href: string): boolean => /^https?:\/\/[^\s/]/i.test(href);

export function locationOfLink(href: string): FileLocation | undefined {
  try {
    const location = withLine(decodeURIComponent(href).replace(/^file:\/\/(?:\/(?=[A-Za-z]:)|(?=\/))/i, ""));
    const path = location.path.replace(/#.*/, "");
    return path && !/^[\\/]{2}|:/.test(path.replace(/^[A-Za-z]:(?=[\\/])/, "")) ? { ...location, path } : undefined;
  } catch {
    return undefined;
  }
}

/** Stricter than a link, since `os.path` and `example.com:80` are no files. */
export function locationOfText(text: string): FileLocation | undefined {
  const location = withLine(text);
  const extension = FILE.exec(location.path)?.[1];
  if (!extension || /^[\\/]{2}/.test(text)) return undefined;
  return EXTENSIONS.has(extension) || /[\\/]/.test(location.path) ? location : undefined;
}

function withLine(text: string): FileLocation {
  const found = LINE.exec(text);
  return found ? { path: text.slice(0, found.index), line: Number(found[1]) } : { path: text };
}
