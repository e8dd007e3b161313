// The diffs in a question. In a batch, each file has a box that leaves it out.
import type { QuestionItem } from "../shared/protocol";
import { escapeInvisible, plural } from "../shared/text";
import { Diff, LineCounts } from "./code";
import { Icon } from "./controls";
import { post } from "./host";

export function Edits(props: { question: QuestionItem; exclude: string[]; onChange: (exclude: string[]) => void }) {
  const { question, exclude, onChange } = props;
  const { id: questionId, diffs = [], canExclude } = question;
  const fileCount = new Set(diffs.map(({ path }) => path)).size;
  const toggle = (path: string) =>
    onChange(exclude.includes(path) ? exclude.filter((other) => other !== path) : [...exclude, path]);
  return (
    <>
      {diffs.map((diff, index) => {
        const isIncluded = !exclude.includes(diff.path);
        return (
          <div key={index} class={isIncluded ? "edit" : "edit excluded"}>
            {canExclude && (
              <label class="line" title={isIncluded ? "Untick to leave this file out" : "Left out"}>
                <input type="checkbox" checked={isIncluded} onChange={() => toggle(diff.path)} />
                <span class="grow">
                  {escapeInvisible(diff.name)}
                  {diff.change !== "modified" && ` (${diff.change})`}
                </span>
                <LineCounts added={diff.added} removed={diff.removed} />
              </label>
            )}
            {isIncluded && <Diff diff={diff} showsName={!canExclude && diffs.length > 1} />}
          </div>
        );
      })}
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
