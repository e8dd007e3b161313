// The card of one tool call, with the subagents that it started.
import { useLayoutEffect, useRef } from "preact/hooks";
import type { SubagentRun, Subject, ToolItem } from "../shared/protocol";
import { escapeInvisible, plainOutput, plural } from "../shared/text";
import { Diff, Highlighted, LineCounts } from "./code";
import { Copy, FileLink, Fold, Icon, PathTitle, StatusIcon } from "./controls";
import { Markdown, withFileLinks } from "./markdown";

const SLOW_MS = 1000;
const FILE_KINDS: ToolItem["toolKind"][] = ["read", "edit", "delete", "move"];
const GRAMMARS = { sh: "bash", json: "json", text: "" };

export function ToolCard({ tool }: { tool: ToolItem }) {
  const { title, status, text, diffs = [], subagents = [] } = tool;
  const working = subagents.some((agent) => agent.status === "running");
  const total = (side: "added" | "removed") => diffs.reduce((sum, diff) => sum + diff[side], 0);
  const durationMs = tool.toolKind === "execute" ? (tool.durationMs ?? 0) : 0;
  const summary = (
    <>
      <StatusIcon status={working ? "running" : status} />
      {FILE_KINDS.includes(tool.toolKind) ? (
        <PathTitle text={title} />
      ) : (
        <span class="title" title={title}>
          {escapeInvisible(title)}
        </span>
      )}
      {diffs.length > 0 && <LineCounts added={total("added")} removed={total("removed")} />}
      {durationMs >= SLOW_MS && <span class="muted">{(durationMs / 1000).toFixed(0)} s</span>}
    </>
  );
  const isOpen = working || (text !== "" && (status === "running" || tool.byUser || tool.toolKind === "ask"));
  return (
    <Fold class={tool.byUser ? "tool by-user" : "tool"} summary={summary} open={isOpen}>
      {() => <Details tool={tool} />}
    </Fold>
  );
}

function Details({ tool }: { tool: ToolItem }) {
  const { toolKind, subject, input, text, status, locations = [], diffs = [], subagents = [] } = tool;
  if (toolKind === "ask" && text) return <div class="padded plain">{text}</div>;
  const showsInput = Object.keys(input).length > 0 && (toolKind === "search" || !locations.length);
  const shown = subject ?? (showsInput && { text: JSON.stringify(input, null, 2), language: "json" as const });
  const agents = subagents.filter((agent) => !agent.parentTaskId);
  return (
    <>
      {locations.map(({ path, line }) => (
        <div key={path} class="padded">
          <FileLink path={path} line={line ?? undefined}>
            {path}
          </FileLink>
        </div>
      ))}
      {shown && !tool.byUser && <SubjectBlock subject={shown} />}
      {diffs.map((diff, index) => (
        <Diff key={index} diff={diff} showsName={diffs.length > 1} />
      ))}
      {agents.map((agent) => (
        <div key={agent.taskId} class="padded">
          <Agent agent={agent} all={subagents} />
        </div>
      ))}
      {text && !agents.length && <Output text={text} live={status === "running"} />}
    </>
  );
}

/** A command, a plan, a subagent's task, or a call's arguments. */
export function SubjectBlock({ subject: { text, language } }: { subject: Subject }) {
  return language === "markdown" ? (
    <div class="padded">
      <Markdown text={text} />
    </div>
  ) : (
    <pre class="input">
      <Highlighted text={escapeInvisible(text)} language={GRAMMARS[language]} />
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

function Agent({ agent, all }: { agent: SubagentRun; all: SubagentRun[] }) {
  const hidden = agent.stepCount - agent.steps.length;
  return (
    <div class="agent">
      <div class="line">
        <Icon name="hubot" />
        <strong>{agent.name}</strong>
        <span class="muted">
          {plural(agent.stepCount, "call")}
          {agent.background && " · in the background"}
          {agent.status !== "running" && agent.status !== "completed" && " · did not finish"}
        </span>
      </div>
      {hidden > 0 && <div class="muted">{plural(hidden, "earlier call")}</div>}
      {agent.steps.map((step) => (
        <div key={step.toolCallId}>
          <div class="line">
            <StatusIcon status={step.status} />
            <span class="title">{escapeInvisible(step.title)}</span>
          </div>
          {all
            .filter((child) => child.parentTaskId === agent.taskId && child.toolCallId === step.toolCallId)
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
