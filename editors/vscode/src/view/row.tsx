// One item of the transcript.
import { useEffect, useMemo, useState } from "preact/hooks";
import type { LineCountsByFile } from "../shared/messages";
import type { NoticeItem, PromptItem, TurnEndItem } from "../shared/protocol";
import type { Item } from "../shared/state";
import { dollars, headAndTail, plural, tokens } from "../shared/text";
import { LineCounts } from "./code";
import { Chips, Copy, Fold, Icon, IconButton, onFirstClick } from "./controls";
import { post, run, useMessages } from "./host";
import { Markdown, withWebLinks } from "./markdown";
import { ToolCard } from "./tool";

const MAX_PLAIN_CHARS = 20_000;
const FIRST_FILES = 4;

interface RowProps {
  item: Item;
  /** A turn runs, so no earlier one can be taken back. */
  busy: boolean;
  /** It is the end of the last turn, which can be retried. */
  canRetry: boolean;
}

export function Row(props: RowProps) {
  return useMemo(() => <Content {...props} />, [props.item, props.busy, props.canRetry]);
}

function Content({ item, busy, canRetry }: RowProps) {
  switch (item.kind) {
    case "prompt":
      return <Prompt item={item} busy={busy} />;
    case "text":
      return (
        <article class="reply" aria-busy={item.streaming}>
          <Markdown text={item.text} />
          <div class="corner">
            <Copy text={item.text} label="Copy as Markdown" />
          </div>
        </article>
      );
    case "reasoning":
      return (
        <Fold class="aside" summary={<Label icon="lightbulb" text={item.streaming ? "Thinking…" : "Reasoning"} />}>
          {() => <Markdown text={item.text} />}
        </Fold>
      );
    case "context":
      return (
        <Fold class="aside" summary={<Label icon="note" text={item.title} />}>
          {() => <pre>{item.text}</pre>}
        </Fold>
      );
    case "tool":
      return <ToolCard tool={item} />;
    case "marker":
      return item.text ? (
        <Fold class="marker" summary={<Label icon="fold" text={item.title} />}>
          {() => <Markdown text={item.text ?? ""} />}
        </Fold>
      ) : (
        <div class="marker">
          <div class="summary">{item.title}</div>
        </div>
      );
    case "notice":
      return <Notice level={item.level} text={item.text} />;
    case "turnEnd":
      return <TurnEnd item={item} busy={busy} canRetry={canRetry} />;
    default:
      // A kind of a later release.
      return <Notice level="info" text={item.text} />;
  }
}

function Label({ icon, text }: { icon: string; text: string }) {
  return (
    <>
      <Icon name={icon} />
      <span class="title">{text}</span>
    </>
  );
}

export function Notice({ level, text }: { level: NoticeItem["level"]; text: string }) {
  return (
    <div class={`notice ${level}`} role={level === "error" ? "alert" : undefined}>
      <Icon name={level} />
      <span class="plain">{withWebLinks(headAndTail(text, MAX_PLAIN_CHARS))}</span>
    </div>
  );
}

function Prompt({
  item: { text, attachments = [], steering, shell, turnId },
  busy,
}: {
  item: PromptItem;
  busy: boolean;
}) {
  return (
    <article class={steering ? "prompt steering" : "prompt"} aria-label="You">
      <div class={shell ? "plain shell" : "plain"}>{headAndTail(text, MAX_PLAIN_CHARS)}</div>
      <Chips attachments={attachments} />
      <div class="corner">
        <Copy text={text} />
        {turnId && !steering && (
          <>
            <IconButton
              icon="history"
              label="Rewind to here"
              disabled={busy}
              onClick={() => post({ type: "rewind", turnId })}
            />
            <IconButton icon="repo-forked" label="Fork from here" onClick={() => post({ type: "fork", turnId })} />
          </>
        )}
      </div>
    </article>
  );
}

function TurnEnd({ item, busy, canRetry }: RowProps & { item: TurnEndItem }) {
  const { status, text, usage, turnId } = item;
  const facts = [
    status === "cancelled" ? text : "",
    usage?.inputTokens ? `${tokens(usage.inputTokens)} in · ${tokens(usage.outputTokens)} out` : "",
    usage?.cost ? dollars(usage.cost) : "",
  ];
  return (
    <div class="ending" data-status={status}>
      {text && status !== "cancelled" && <Notice level={status === "failed" ? "error" : "warning"} text={text} />}
      {canRetry && (
        <div class="buttons">
          <button type="button" class="quiet" onClick={onFirstClick(run("retry"))}>
            <Icon name="refresh" /> Retry
          </button>
          {item.error?.code === "auth" && (
            <button type="button" class="quiet" onClick={run("enterKey")}>
              <Icon name="key" /> Enter another key
            </button>
          )}
        </div>
      )}
      {turnId && item.files.length > 0 && <Changes item={item} turnId={turnId} busy={busy} />}
      <div class="muted small">{facts.filter(Boolean).join(" · ")}</div>
    </div>
  );
}

function Changes({ item: { files, canUndo }, turnId, busy }: { item: TurnEndItem; turnId: string; busy: boolean }) {
  const [counts, setCounts] = useState<LineCountsByFile>({});
  const [showsAll, setShowsAll] = useState(false);
  const shown = showsAll || files.length <= FIRST_FILES ? files : files.slice(0, FIRST_FILES - 1);
  useMessages((message) => message.type === "lineCounts" && message.turnId === turnId && setCounts(message.counts));
  useEffect(() => post({ type: "countChanges", turnId }), [turnId, files.length]);
  return (
    <section class="changes" aria-label="Changed files">
      <header class="line wrapping">
        <span class="grow">{plural(files.length, "file")} changed</span>
        <button type="button" class="quiet" onClick={() => post({ type: "showChanges", turnId })}>
          <Icon name="diff-multiple" /> Diff
        </button>
        {canUndo ? (
          <button
            type="button"
            class="quiet"
            disabled={busy}
            onClick={onFirstClick(() => post({ type: "undo", turnId }))}
          >
            <Icon name="discard" /> Undo
          </button>
        ) : (
          <span class="muted">Undone</span>
        )}
      </header>
      {shown.map(({ path, name, undone }) => (
        <div key={path} class={undone ? "line undone" : "line"}>
          <button
            type="button"
            class="summary"
            title="Show the diff"
            onClick={() => post({ type: "showChanges", turnId, path })}
          >
            <Label icon="file" text={name} />
            {counts[path] && <LineCounts {...counts[path]} />}
          </button>
          <IconButton icon="go-to-file" label="Open the file" onClick={() => post({ type: "openFile", path })} />
        </div>
      ))}
      {shown.length < files.length && (
        <div>
          <button type="button" class="summary muted" onClick={() => setShowsAll(true)}>
            <Label icon="ellipsis" text={`${files.length - shown.length} more`} />
          </button>
        </div>
      )}
    </section>
  );
}
