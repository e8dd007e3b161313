// The context meter: how full the window is, and what fills it.
import { useLayoutEffect, useState } from "preact/hooks";
import type { ContextFill, ContextReport } from "../shared/protocol";
import { dollars, percent, tokens } from "../shared/text";
import { Button } from "./controls";
import { post, run } from "./host";

const WARNING_RATIO = 0.9;
const PARTS = new Map(
  Object.entries({
    system: "System prompt",
    tools: "Tool schemas",
    mcpTools: "MCP tool schemas",
    instructions: "Project instructions",
    user: "Your messages",
    assistant: "Replies",
    toolResults: "Tool results",
    notes: "Attachments and notes",
  }),
);

export function Meter(props: { fill: ContextFill; report: ContextReport | null; isCompacting: boolean }) {
  const { fill, report, isCompacting } = props;
  const [open, setOpen] = useState(false);
  // It would cover the compaction's progress, and its figures go out of date.
  useLayoutEffect(() => setOpen(false), [isCompacting]);
  const full = percent(fill.tokens, fill.window);
  const toggle = () => {
    if (!open) post({ type: "refreshContext" });
    setOpen(!open);
  };
  return (
    <fieldset
      class={report && fill.tokens > report.threshold * WARNING_RATIO ? "meter nearly" : "meter"}
      onKeyDown={(event) => event.key === "Escape" && setOpen(false)}
      onFocusOut={(event) => event.currentTarget.contains(event.relatedTarget as Node | null) || setOpen(false)}
    >
      <button
        type="button"
        class="pick"
        aria-expanded={open}
        aria-label={`Context: ${full}% full`}
        title="Context"
        onClick={toggle}
      >
        <svg viewBox="0 0 16 16" aria-hidden="true">
          <circle cx="8" cy="8" r="6" />
          <circle cx="8" cy="8" r="6" class="used" pathLength={100} stroke-dasharray={`${full} 100`} />
        </svg>
        <span class="word">{full}%</span>
      </button>
      {open && report && <Breakdown report={report} />}
    </fieldset>
  );
}

function Breakdown({ report }: { report: ContextReport }) {
  const { usage, cacheStats } = report;
  const parts = Object.entries(report.parts).sort(([, a], [, b]) => b - a);
  const spent = {
    "Tokens in, out": `${tokens(usage.inputTokens)}, ${tokens(usage.outputTokens)}`,
    "Cache hits": `${percent(usage.cachedTokens, usage.inputTokens)}% of input`,
    "Last call": cacheStats.lastCallHit ? `${tokens(cacheStats.cachedTokens)} cached` : "no cache hit",
    Cost: usage.cost == null ? "price unknown" : dollars(usage.cost),
  };
  return (
    <section class="breakdown" aria-label="Context" tabIndex={-1}>
      <div class="line wrapping">
        <strong class="grow">Context</strong>
        {report.counter === "estimate" && "about "}
        {tokens(report.tokens)} of {tokens(report.window)}
      </div>
      <progress max={report.window} value={report.tokens} />
      <Figures
        rows={parts.map(([name, size]) => [
          PARTS.get(name) ?? name.charAt(0).toUpperCase() + name.slice(1),
          tokens(size),
        ])}
      />
      <strong>This chat</strong>
      <Figures rows={Object.entries(spent)} />
      <div class="line wrapping">
        <span class="muted grow">Compacts at {tokens(report.threshold)}</span>
        <Button onClick={run("compact")}>Compact now</Button>
      </div>
    </section>
  );
}

function Figures({ rows }: { rows: [string, string][] }) {
  return (
    <dl>
      {rows.map(([name, value]) => (
        <div key={name} class="line wrapping">
          <dt class="muted grow">{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}
