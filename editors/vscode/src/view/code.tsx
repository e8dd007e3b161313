// Code and diffs. Code shows at once as plain text, and takes its colours when the worker has them.
import { createContext } from "preact";
import { useContext, useEffect, useMemo, useState } from "preact/hooks";
import { diffLines, plural, revealed } from "../shared/text";
import { Copy } from "./controls";
import type { Job, Span } from "./highlight.worker";

const LONGEST_HIGHLIGHTED = 12_000;
const LINES_AT_FIRST = 200;
const SIGNS = { added: "+", removed: "−", same: " ", gap: "⋯" };

type Highlight = (language: string, text: string) => Promise<Span[]>;

export const Highlighter = createContext<Highlight>(async () => []);

export function startHighlighter(source: string): Highlight {
  const worker = new Worker(URL.createObjectURL(new Blob([source], { type: "text/javascript" })));
  const waiting = new Map<number, (spans: Span[]) => void>();
  let jobs = 0;
  worker.onmessage = ({ data }: MessageEvent<{ id: number; spans: Span[] }>) => {
    waiting.get(data.id)?.(data.spans);
    waiting.delete(data.id);
  };
  return (language, text) =>
    new Promise((resolve) => {
      waiting.set(++jobs, resolve);
      worker.postMessage({ id: jobs, language, text } satisfies Job);
    });
}

/** While code streams, the colours of its start stay, and one job at a time catches up with the rest. */
export function Highlighted({ text, language }: { text: string; language: string }) {
  const highlight = useContext(Highlighter);
  const [done, setDone] = useState({ text: "", language, spans: [] as Span[] });
  const [busy, setBusy] = useState(false);
  const wanted = text.slice(0, LONGEST_HIGHLIGHTED);
  useEffect(() => {
    if (busy || !language || (done.text === wanted && done.language === language)) return;
    setBusy(true);
    void highlight(language, wanted).then((spans) => {
      setDone({ text: wanted, language, spans });
      setBusy(false);
    });
  }, [wanted, language, busy]);
  const coloured = useMemo(
    () => <span>{done.spans.map(([name, part]) => (name ? <span class={name}>{part}</span> : part))}</span>,
    [done],
  );
  const fits = done.spans.length > 0 && text.startsWith(done.text);
  return (
    <code>
      {fits && coloured}
      {fits ? text.slice(done.text.length) : text}
    </code>
  );
}

export function Code({ text, language }: { text: string; language: string }) {
  return (
    <div class="code">
      <div class="corner">
        <Copy text={text} label="Copy code" />
      </div>
      <pre>
        <Highlighted text={text} language={language} />
      </pre>
    </div>
  );
}

export function Diff({ diff }: { diff: string }) {
  const lines = useMemo(() => diffLines(diff), [diff]);
  const [limit, setLimit] = useState(LINES_AT_FIRST);
  return (
    <div class="diff">
      {lines.slice(0, limit).map(({ kind, text }, index) => (
        <div key={index} class={kind}>
          <span class="sign">{SIGNS[kind]}</span>
          <span>{revealed(text)}</span>
        </div>
      ))}
      {lines.length > limit && (
        <button type="button" class="quiet" onClick={() => setLimit(limit * 4)}>
          {plural(lines.length - limit, "more line")}
        </button>
      )}
    </div>
  );
}

export function LineCounts({ added, removed }: { added: number; removed: number }) {
  return (
    <span class="counts">
      {added > 0 && <span class="plus">+{added}</span>}
      {removed > 0 && <span class="minus">−{removed}</span>}
    </span>
  );
}
