// One item of the transcript.
import { useEffect, useMemo } from "preact/hooks";
import type { Item, ItemOf } from "../shared/items";
import type { Image } from "../shared/protocol";
import { dollars, headAndTail, plural, relative, tokens } from "../shared/text";
import { LineCounts } from "./code";
import { Copy, Fold, Icon, IconButton } from "./controls";
import { post, run } from "./host";
import { Markdown } from "./markdown";
import { ToolCard } from "./tool";

const MAX_PLAIN_CHARS = 20_000;
const ENDINGS = { completed: "", cancelled: "Stopped", blocked: "Blocked", limit: "Limit reached", failed: "Failed" };

interface RowProps {
  item: Item;
  cwd: string;
  /** A turn runs, so no earlier one can be taken back. */
  busy: boolean;
  /** It is the last item of the running turn. */
  live: boolean;
}

export function Row(props: RowProps) {
  return useMemo(() => <Content {...props} />, [props.item, props.cwd, props.busy, props.live]);
}

function Content({ item, cwd, busy, live }: RowProps) {
  switch (item.kind) {
    case "user":
      return <Prompt item={item} busy={busy} />;
    case "text":
      return (
        <article class="reply" aria-busy={live}>
          <Markdown text={item.text} />
          <div class="corner">
            <Copy text={item.text} label="Copy as Markdown" />
          </div>
        </article>
      );
    case "reasoning":
      return (
        <Fold class="aside" summary={<Label icon="lightbulb" text={live ? "Thinking…" : "Reasoning"} />}>
          {() => <Markdown text={item.text} />}
        </Fold>
      );
    case "notes":
      return (
        <Fold
          class="aside"
          summary={<Label icon="note" text={`Context: ${item.notes.map((note) => note.name).join(", ")}`} />}
        >
          {() =>
            item.notes.map(({ name, text }, index) => (
              <div key={index}>
                <strong>{name}</strong>
                <pre>{text}</pre>
              </div>
            ))
          }
        </Fold>
      );
    case "tool":
      return <ToolCard tool={item} />;
    case "marker":
      return item.summary === undefined ? (
        <div class="marker">
          <div class="summary">{item.label}</div>
        </div>
      ) : (
        <Fold class="marker" summary={<Label icon="fold" text={item.label} />}>
          {() => <Markdown text={item.summary || "No summary could be had. The recorded facts were carried over."} />}
        </Fold>
      );
    case "notice":
      return <Notice level={item.level} text={item.text} />;
    case "end":
      return <TurnEnd item={item} cwd={cwd} busy={busy} />;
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

export function Notice({ level, text }: { level: ItemOf<"notice">["level"]; text: string }) {
  return (
    <div class={`notice ${level}`} role={level === "error" ? "alert" : undefined}>
      <Icon name={level} />
      <span class="plain">{headAndTail(text, MAX_PLAIN_CHARS)}</span>
    </div>
  );
}

export function Thumbnail({ mediaType, data }: Image) {
  return <img alt="Attached" src={`data:${mediaType};base64,${data}`} />;
}

function Prompt({ item: { text, images, steering, turnId }, busy }: { item: ItemOf<"user">; busy: boolean }) {
  return (
    <article class={steering ? "prompt steering" : "prompt"} aria-label="You">
      <div class="plain">{headAndTail(text, MAX_PLAIN_CHARS)}</div>
      {images.map((image, index) => (
        <Thumbnail key={index} {...image} />
      ))}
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

function TurnEnd({ item, cwd, busy }: { item: ItemOf<"end">; cwd: string; busy: boolean }) {
  const { status, error, usage, turnId } = item;
  const facts = [
    error ? "" : ENDINGS[status],
    usage?.inputTokens ? `${tokens(usage.inputTokens)} in · ${tokens(usage.outputTokens)} out` : "",
    usage?.cost ? dollars(usage.cost) : "",
  ];
  return (
    <div class="ending" data-status={status}>
      {error && <Notice level={status === "failed" ? "error" : "warning"} text={error} />}
      {item.code === "auth" && (
        <button type="button" class="quiet" onClick={run("setUpModel")}>
          <Icon name="key" /> Enter another key
        </button>
      )}
      {turnId && item.changes.length > 0 && <Changes item={item} turnId={turnId} cwd={cwd} busy={busy} />}
      <div class="muted small">{facts.filter(Boolean).join(" · ")}</div>
    </div>
  );
}

function Changes({ item, turnId, cwd, busy }: { item: ItemOf<"end">; turnId: string; cwd: string; busy: boolean }) {
  const { changes } = item;
  const uncounted = changes.every((file) => !file.lines);
  useEffect(() => {
    if (uncounted) post({ type: "countChanges", turnId });
  }, [turnId, uncounted]);
  return (
    <section class="changes" aria-label="Changed files">
      <header class="line wrapping">
        <span class="grow">{plural(changes.length, "file")} changed</span>
        <button type="button" class="quiet" onClick={() => post({ type: "showChanges", turnId })}>
          <Icon name="diff-multiple" /> Review
        </button>
        {changes.every((file) => file.undone) ? (
          <span class="muted">Undone</span>
        ) : (
          <button type="button" class="quiet" disabled={busy} onClick={() => post({ type: "undo", turnId })}>
            <Icon name="discard" /> Undo
          </button>
        )}
      </header>
      {changes.map(({ path, undone, lines }) => (
        <div key={path} class={undone ? "line undone" : "line"}>
          <button
            type="button"
            class="summary"
            title="Show the diff"
            onClick={() => post({ type: "showChanges", turnId, path })}
          >
            <Label icon="file" text={relative(path, cwd)} />
            {lines && <LineCounts {...lines} />}
          </button>
          <IconButton icon="go-to-file" label="Open the file" onClick={() => post({ type: "openFile", path })} />
        </div>
      ))}
    </section>
  );
}
