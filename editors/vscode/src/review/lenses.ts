// The row of buttons above each hunk.
import { CodeLens, type Command, type Disposable, languages, Range, type TextDocument, Uri } from "vscode";
import { plural } from "../shared/text";
import { type FileHunks, type Hunk, linesOf, rowsOf } from "./hunks";
import { fileShownBy, ORIGINAL } from "./originals";
import type { Review } from "./review";

export function registerLenses(review: Review, isInline: (hunk: Hunk) => boolean): Disposable {
  const provideCodeLenses = async (document: TextDocument) => {
    await review.refresh();
    const file = fileShownBy(review, document.uri);
    if (!file) return [];
    const earlier = review.hunks.findIndex(({ path }) => path === file.path);
    return file.hunks.flatMap((hunk, index) => {
      const { first } = rowsOf(hunk, document.lineCount);
      const place = `${earlier + index + 1} of ${review.hunks.length}`;
      return buttons(file, hunk, place, isInline(hunk)).map(
        (command) => new CodeLens(new Range(first, 0, first, 0), { arguments: [hunk.id], ...command }),
      );
    });
  };
  return languages.registerCodeLensProvider([{ scheme: "file" }, { scheme: ORIGINAL }], {
    onDidChangeCodeLenses: review.onChange,
    provideCodeLenses,
  });
}

function buttons({ uri }: FileHunks, hunk: Hunk, place: string, isInline: boolean): Command[] {
  const [removed, { status }] = [linesOf(hunk.before).length, hunk];
  const facts = [hunk.summary || { created: "New file", deleted: "Deleted file", modified: "" }[status]];
  if (hunk.edited) facts.push("You have typed in it");
  const row: Command[] = [
    { title: "$(check) Keep", command: "zagent.keep" },
    { title: "$(discard) Reject", command: "zagent.reject" },
    isInline
      ? { title: "Refine…", command: "zagent.refine", tooltip: "Give another instruction for these lines" }
      : { title: "Comment…", command: "zagent.rejectWithComment", tooltip: "Reject, and tell the agent why" },
  ];
  if (removed && status === "modified")
    row.push({ title: `−${plural(removed, "line")}`, command: "zagent.showRemoved", tooltip: "Show what was removed" });
  if (hunk.summary && status !== "deleted")
    row.push({ title: "Open", command: "vscode.open", arguments: [Uri.parse(uri)] });
  const title = `${[...facts.filter(Boolean), place].join(" · ")} $(chevron-down)`;
  return [...row, { title, command: "zagent.review", tooltip: "Keep or reject the file, the turn or everything" }];
}
