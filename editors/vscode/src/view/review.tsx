// Above the prompt box: the files that have unreviewed hunks, and what Redo would take back.
import type { FromView } from "../shared/messages";
import type { ChangedFileRow } from "../shared/state";
import { plural, STATUS_ICONS } from "../shared/text";
import { LineCounts } from "./code";
import { Fold, Icon, IconButton, onFirstClick } from "./controls";
import { post, run } from "./host";

const MAX_ROWS = 200;

export function ChangedFiles({ files }: { files: ChangedFileRow[] }) {
  const hunks = files.reduce((sum, file) => sum + file.hunks, 0);
  const summary = (
    <span class="title" title={`${plural(hunks, "unreviewed hunk")} in ${plural(files.length, "file")}`}>
      {plural(files.length, "file")} to review
    </span>
  );
  return (
    <section class="review" aria-label="Unreviewed changes">
      <div class="actions">
        <IconButton icon="diff-multiple" label="Show everything as one diff" onClick={run("diffAll")} />
        <IconButton icon="discard" label="Reject everything" onClick={run("rejectAll")} />
        <IconButton icon="check-all" label="Keep everything" onClick={run("keepAll")} />
      </div>
      <Fold class="files" summary={summary} open>
        {() => (
          <>
            {files.slice(0, MAX_ROWS).map((file) => (
              <File key={file.uri} file={file} />
            ))}
            {files.length > MAX_ROWS && <div class="line muted">and {files.length - MAX_ROWS} more</div>}
          </>
        )}
      </Fold>
    </section>
  );
}

function File({ file: { uri, name, status, summary, added, removed } }: { file: ChangedFileRow }) {
  const slash = name.lastIndexOf("/");
  const act = (action: (FromView & { type: "reviewFile" })["action"]) =>
    onFirstClick(() => post({ type: "reviewFile", action, uri }));
  return (
    <div class={`line ${status}`}>
      <button type="button" class="summary" title={`${name}: ${summary || status}`} onClick={act("reviewFile")}>
        <Icon name={STATUS_ICONS[status]} />
        <span class="title grow">
          <span class="name">{name.slice(slash + 1)}</span>{" "}
          <span class="muted small">{name.slice(0, Math.max(slash, 0))}</span>
        </span>
        {summary ? <span class="title muted small">{summary}</span> : <LineCounts added={added} removed={removed} />}
      </button>
      <IconButton icon="discard" label={`Reject ${name}`} onClick={act("rejectFile")} />
      <IconButton icon="check" label={`Keep ${name}`} onClick={act("keepFile")} />
    </div>
  );
}

export function Redo({ label, busy }: { label: string; busy: boolean }) {
  return (
    <div class="redo line">
      <span class="title grow muted" title={label}>
        {label}
      </span>
      <button type="button" class="quiet" disabled={busy} onClick={run("redo")}>
        <Icon name="redo" /> Redo
      </button>
    </div>
  );
}
