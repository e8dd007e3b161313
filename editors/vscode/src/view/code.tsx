// Code and diffs. Code shows at once as plain text, and takes its colours when the worker has them.
import { createContext } from "preact";
import { useContext, useEffect, useMemo, useState } from "preact/hooks";
import type { FileDiff } from "../shared/protocol";
import { diffLines, escapeInvisible, plural } from "../shared/text";
import { Copy } from "./controls";
import type { Job } from "./highlight.worker";
import { type Span, sliced } from "./slices";

const MAX_HIGHLIGHTED_CHARS = 40_000;
const INITIAL_DIFF_LINES = 200;
const SIGNS = { added: "+", removed: "−", same: " ", gap: "⋯" };

type Highlight = (language: string, text: string) => Promise<string[]>;

export const Highlighter = createContext<Highlight>(async () => []);

export function startHighlighter(source: string): Highlight {
  const worker = new Worker(URL.createObjectURL(new Blob([source], { type: "text/javascript" })));
  const waiting = new Map<number, (slices: string[]) => void>();
  let jobs = 0;
  worker.onmessage = ({ data }: MessageEvent<{ id: number; slices: string[] }>) => {
    waiting.get(data.id)?.(data.slices);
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
  const [done, setDone] = useState({ text: "", language, slices: [] as string[] });
  const [busy, setBusy] = useState(false);
  const wanted = text.slice(0, MAX_HIGHLIGHTED_CHARS);
  useEffect(() => {
    if (busy || !language || (done.text === wanted && done.language === language)) return;
    setBusy(true);
    void highlight(language, wanted).then((slices) => {
      setDone({ text: wanted, language, slices });
      setBusy(false);
    });
  }, [wanted, language, busy]);
  const colours = text.startsWith(done.text) ? done.slices : [];
  return (
    <code>
      {sliced([["", text]]).map(([only], index) => (
        <Slice key={index} text={only?.[1] ?? ""} colours={colours[index] ?? "[]"} />
      ))}
    </code>
  );
}

function Slice({ text, colours }: { text: string; colours: string }) {
  return useMemo(() => {
    const spans: Span[] = JSON.parse(colours);
    const coloured = spans.reduce((length, [, part]) => length + part.length, 0);
    return (
      <span class="slice">
        {spans.map(([name, part], index) =>
          name ? (
            <span key={index} class={name}>
              {part}
            </span>
          ) : (
            part
          ),
        )}
        {text.slice(coloured)}
      </span>
    );
  }, [text, colours]);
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

export function Diff({ diff, showsName }: { diff: FileDiff; showsName: boolean }) {
  const lines = useMemo(() => diffLines(diff.unified), [diff]);
  const [limit, setLimit] = useState(INITIAL_DIFF_LINES);
  return (
    <div class="diff">
      {showsName && diff.name && (
        <div class="gap">
          <span class="sign" />
          <span>
            {escapeInvisible(diff.name)}
            {diff.change !== "modified" && ` (${diff.change})`}
          </span>
        </div>
      )}
      {lines.slice(0, limit).map(({ kind, text }, index) => (
        <div key={index} class={kind}>
          <span class="sign">{SIGNS[kind]}</span>
          <span>{escapeInvisible(text)}</span>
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
