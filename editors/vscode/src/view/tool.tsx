// The card of one tool call, with the subagents that it started.
import { useLayoutEffect, useRef } from "preact/hooks";
import type { Subagent, Tool } from "../shared/items";
import { countLines, escapeInvisible, headAndTail, plainOutput, plural } from "../shared/text";
import { Diff, Highlighted, LineCounts } from "./code";
import { Copy, FileLink, Fold, Icon, Status } from "./controls";
import { Markdown, withFileLinks } from "./markdown";

const MAX_INPUT_CHARS = 10_000;
const STEPS_SHOWN = 50;
const SLOW_MS = 1000;

export function ToolCard({ tool }: { tool: Tool }) {
  const { title, status, output, diff, durationMs = 0, agents } = tool;
  const working = agents.some((agent) => agent.status === "running");
  const summary = (
    <>
      <Status status={working ? "running" : status} />
      <span class="title" title={title}>
        {escapeInvisible(title)}
      </span>
      {diff && <LineCounts {...countLines(diff)} />}
      {tool.name === "Bash" && durationMs >= SLOW_MS && <span class="muted">{(durationMs / 1000).toFixed(0)} s</span>}
    </>
  );
  return (
    <Fold class="tool" summary={summary} open={working || (status === "running" && output !== "")}>
      {() => <Details tool={tool} />}
    </Fold>
  );
}

function Details({ tool: { name, input, output, diff, status, agents } }: { tool: Tool }) {
  const { file_path: path, offset, prompt } = input;
  const line = typeof offset === "number" ? offset : Number(/^@@ \S+ \+(\d+)/m.exec(diff ?? "")?.[1]) || undefined;
  const own = agents.filter((agent) => !agent.parentTaskId);
  if (name === "Agent" && typeof prompt === "string") {
    return (
      <div class="padded">
        <p class="muted plain">{headAndTail(prompt, MAX_INPUT_CHARS)}</p>
        {own.length ? (
          own.map((agent) => <Agent key={agent.taskId} agent={agent} all={agents} />)
        ) : (
          <Markdown text={output} />
        )}
      </div>
    );
  }
  return (
    <>
      {typeof path === "string" ? (
        <div class="padded">
          <FileLink path={path} line={line}>
            {path}
          </FileLink>
        </div>
      ) : (
        <Input name={name} input={input} limit={MAX_INPUT_CHARS} />
      )}
      {diff && <Diff diff={diff} />}
      {output && <Output text={output} live={status === "running"} />}
    </>
  );
}

/** A call's arguments. A question passes no limit, because the user has to see all that they allow. */
export function Input({ name, input, limit = Infinity }: Pick<Tool, "name" | "input"> & { limit?: number }) {
  if (name === "ExitPlanMode" && typeof input.plan === "string") {
    return (
      <div class="padded">
        <Markdown text={input.plan} />
      </div>
    );
  }
  const command = name === "Bash" && typeof input.command === "string" ? input.command : undefined;
  if (!Object.keys(input).length) return null;
  const text = escapeInvisible(headAndTail(command ?? JSON.stringify(input, null, 2), limit));
  return (
    <pre class="input">
      <Highlighted text={text} language={command === undefined ? "json" : "bash"} />
    </pre>
  );
}

function Output({ text, live }: { text: string; live: boolean }) {
  const box = useRef<HTMLPreElement>(null);
  const plain = plainOutput(text);
  useLayoutEffect(() => {
    if (live) box.current?.scrollTo(0, box.current.scrollHeight);
  }, [text, live]);
  return (
    <div class="output">
      <div class="corner">
        <Copy text={plain} label="Copy output" />
      </div>
      <pre ref={box}>{live ? plain : withFileLinks(plain)}</pre>
    </div>
  );
}

function Agent({ agent, all }: { agent: Subagent; all: Subagent[] }) {
  const hidden = agent.steps.length - STEPS_SHOWN;
  return (
    <div class="agent">
      <div class="line">
        <Icon name="hubot" />
        <strong>{agent.name}</strong>
        <span class="muted">
          {plural(agent.steps.length, "call")}
          {agent.background && " · in the background"}
          {agent.status === "error" && " · did not finish"}
        </span>
      </div>
      {hidden > 0 && <div class="muted">{plural(hidden, "earlier call")}</div>}
      {agent.steps.slice(-STEPS_SHOWN).map((step) => (
        <div key={step.id}>
          <div class="line">
            <Status status={step.status} />
            <span class="title">{escapeInvisible(step.title)}</span>
          </div>
          {all
            .filter((child) => child.parentTaskId === agent.taskId && child.callId === step.id)
            .map((child) => (
              <Agent key={child.taskId} agent={child} all={all} />
            ))}
        </div>
      ))}
      {[...agent.messages, agent.report].filter(Boolean).map((text, index) => (
        <Markdown key={index} text={text} />
      ))}
    </div>
  );
}
