// Draws Markdown as elements, never as HTML text, so that nothing a model writes can become markup.
import type { Token } from "markdown-it";
import { type ComponentChildren, h } from "preact";
import { useMemo, useRef } from "preact/hooks";
import { type Parsed, parse } from "./blocks";
import { Code } from "./code";
import { FileLink, Icon } from "./controls";
import { isWebAddress, LOCATION_IN_TEXT, locationOfLink, locationOfText, WEB_ADDRESS_IN_TEXT } from "./links";

const TAGS = new Set("p h1 h2 h3 h4 h5 h6 ul ol li blockquote table thead tbody tr th td em strong s".split(" "));
const MAX_CHARS = 500_000;
const BLOCKS_PER_PART = 10;

export function Markdown({ text }: { text: string }) {
  const earlier = useRef<Parsed>();
  const parsed = useMemo(() => parse(text.slice(0, MAX_CHARS), earlier.current), [text]);
  earlier.current = parsed;
  return (
    <div class="markdown">
      {Array.from({ length: Math.ceil(parsed.blocks.length / BLOCKS_PER_PART) }, (_, index) => (
        <Part key={index} blocks={parsed.blocks.slice(index * BLOCKS_PER_PART, (index + 1) * BLOCKS_PER_PART)} />
      ))}
      {text.length > MAX_CHARS && <p class="muted">The rest is too long to show. The session's log has all of it.</p>}
    </div>
  );
}

/** The browser skips a part that is out of sight. Watching each block for that would cost more than it saves. */
function Part({ blocks }: { blocks: Token[][] }) {
  return useMemo(
    () => (
      <div class="part">
        {blocks.map((tokens, index) => (
          <Block key={index} tokens={tokens} />
        ))}
      </div>
    ),
    [blocks.length, ...blocks],
  );
}

function Block({ tokens }: { tokens: Token[] }) {
  return useMemo(() => <>{draw(tokens)}</>, [tokens]);
}

function draw(tokens: Token[]): ComponentChildren[] {
  const top: ComponentChildren[] = [];
  const open: { token: Token; children: ComponentChildren[] }[] = [];
  for (const token of tokens) {
    if (token.nesting > 0) {
      open.push({ token, children: [] });
      continue;
    }
    const closed = token.nesting < 0 ? open.pop() : undefined;
    const inLink = open.some((parent) => parent.token.tag === "a");
    (open.at(-1)?.children ?? top).push(closed ? wrap(closed.token, closed.children) : leaf(token, inLink));
  }
  return top;
}

function wrap(token: Token, children: ComponentChildren[]): ComponentChildren {
  if (token.tag === "a") return link(String(token.attrGet("href")), children);
  if (token.hidden || !TAGS.has(token.tag)) return children;
  const align = /center|right/.exec(String(token.attrGet("style")))?.[0];
  return h(token.tag, { class: align, start: token.attrGet("start") ?? undefined }, children);
}

function leaf(token: Token, inLink: boolean): ComponentChildren {
  switch (token.type) {
    case "inline":
      return draw(token.children ?? []);
    case "fence":
    case "code_block":
      return <Code text={token.content.replace(/\n$/, "")} language={/^[\w+#-]*/.exec(token.info.trim())?.[0] ?? ""} />;
    case "code_inline":
      return inLink ? <code>{token.content}</code> : maybeFile(token.content, <code>{token.content}</code>);
    case "image": {
      // Loading it would tell its host whatever the address holds.
      const label = [<Icon key="icon" name="file-media" />, ` ${token.content || "image"}`];
      return inLink ? label : link(String(token.attrGet("src")), label);
    }
    case "softbreak":
    case "hardbreak":
      return <br />;
    case "hr":
      return <hr />;
    default:
      return inLink ? token.content : withFileLinks(token.content);
  }
}

function link(href: string, children: ComponentChildren): ComponentChildren {
  if (isWebAddress(href)) {
    return (
      <a href={href} title={href}>
        {children}
      </a>
    );
  }
  const location = locationOfLink(href);
  return location ? <FileLink {...location}>{children}</FileLink> : children;
}

function maybeFile(text: string, children: ComponentChildren): ComponentChildren {
  const location = locationOfText(text);
  return location ? <FileLink {...location}>{children}</FileLink> : children;
}

export function withWebLinks(text: string): ComponentChildren {
  return text
    .split(WEB_ADDRESS_IN_TEXT)
    .map((part, index) => (index % 2 && isWebAddress(part) ? link(part, part) : part));
}

export function withFileLinks(text: string): ComponentChildren {
  return text.split(LOCATION_IN_TEXT).map((part, index) => (index % 2 ? maybeFile(part, part) : part));
}
