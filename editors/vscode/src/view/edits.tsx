// The diffs in a question. In a batch, each file has a box that leaves it out.
import { useMemo } from "preact/hooks";
import type { FileDiff, QuestionItem } from "../shared/protocol";
import { diffLines, plural } from "../shared/text";
import { Diff, LineCounts } from "./code";
import { Fold, Icon, PathTitle } from "./controls";
import { post } from "./host";

/** Longer diffs start folded, or they would push the list of files out of sight. */
const MAX_UNFOLDED_LINES = 24;

export function Edits(props: { question: QuestionItem; exclude: string[]; onChange: (exclude: string[]) => void }) {
  const { question, exclude, onChange } = props;
  const { id: questionId, diffs = [], canExclude } = question;
  const fileCount = new Set(diffs.map(({ path }) => path)).size;
  const isShort = useMemo(
    () => diffs.flatMap(({ unified }) => diffLines(unified)).length <= MAX_UNFOLDED_LINES,
    [diffs],
  );
  const toggle = (path: string) =>
    onChange(exclude.includes(path) ? exclude.filter((other) => other !== path) : [...exclude, path]);
  return (
    <>
      {diffs.length === 1 && diffs[0] ? (
        <Diff diff={diffs[0]} showsName={false} />
      ) : (
        <div>
          {diffs.map((diff, index) => (
            <div key={index} class={exclude.includes(diff.path) ? "edit excluded" : "edit"}>
              {canExclude && (
                <input
                  type="checkbox"
                  aria-label={`Include ${diff.name}`}
                  title="Untick to leave this file out"
                  checked={!exclude.includes(diff.path)}
                  onChange={() => toggle(diff.path)}
                />
              )}
              <Fold class="grow" summary={<FileRow diff={diff} />} open={isShort && !exclude.includes(diff.path)}>
                {() => <Diff diff={diff} showsName={false} />}
              </Fold>
            </div>
          ))}
        </div>
      )}
      <div class="line wrapping">
        <button type="button" class="quiet" onClick={() => post({ type: "openQuestion", questionId })}>
          <Icon name={diffs.length > 1 ? "diff-multiple" : "diff"} /> {diffs.length > 1 ? "Open diffs" : "Open diff"}
        </button>
        {fileCount > 1 && (
          <span class="muted">
            {exclude.length > 0 && `${fileCount - exclude.length} of `}
            {plural(fileCount, "file")}
          </span>
        )}
      </div>
    </>
  );
}

function FileRow({ diff: { name, change, added, removed } }: { diff: FileDiff }) {
  return (
    <>
      <PathTitle text={change === "modified" ? name : `${name} (${change})`} />
      <LineCounts added={added} removed={removed} />
    </>
  );
}
