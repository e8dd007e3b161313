// The review's commands. A button passes the id of its hunk, and a key or the palette means the hunk at the cursor.
import { type QuickPickItem, QuickPickItemKind, Uri, window, workspace } from "vscode";
import { plural, STATUS_ICONS } from "../shared/text";
import { activeFile, goTo, hunkBesideCursor, hunksAtCursor } from "./cursor";
import type { Choice, Decisions } from "./decisions";
import type { FileHunks, Hunk } from "./hunks";
import { fileShownBy, needsStandIn, peekRemoved, showDiff } from "./originals";
import type { Review } from "./review";

export type Verdict = "keep" | "reject" | "rejectWithComment";

const NOTHING = "There is nothing to review.";
const HINT_MS = 4000;

export class ReviewCommands {
  private queue: Promise<unknown> = Promise.resolve();
  /** Until the server has taken it. */
  private comment = "";

  constructor(
    private readonly review: Review,
    private readonly decisions: Decisions,
    private readonly isInline: (hunk: Hunk) => boolean,
  ) {}

  /** `target` is the id of a hunk or the uri of a file. Without it the cursor decides, and then moves on. */
  decide(verdict: Verdict, scope: Choice["scope"], target?: unknown): Promise<void> {
    return this.inOrder(async () => {
      const hunks = this.choose(scope, target);
      const last = hunks.at(-1);
      if (!last) return typeof target === "string" ? undefined : this.moveOrHint("next", "There was no hunk there.");
      const following = this.review.hunks.slice(this.review.hunks.indexOf(last) + 1).map(({ id }) => id);
      const [file, isInline] = [activeFile(this.review), this.isInline(last)];
      const losesEditor =
        file?.path === last.path && (needsStandIn(file) || (last.status === "created" && verdict !== "keep"));
      if (!(await this.send(verdict, { scope, hunks }))) return;
      if (!this.review.hunks.length) return void window.setStatusBarMessage("Everything is reviewed.", HINT_MS);
      if (scope === "turn" || scope === "all" || (typeof target === "string" && !losesEditor)) return;
      // An inline edit is a matter of its own, and must not lead the user away from where they work.
      const left = this.review.hunks.filter(({ turnId }) => !isInline || turnId === last.turnId);
      const next = left.find(({ id }) => following.includes(id)) ?? left[0];
      if (next) await goTo(this.review, next);
    });
  }

  move(direction: "next" | "previous"): Promise<void> {
    return this.inOrder(() => this.moveOrHint(direction));
  }

  /** Goes to the first hunk of that file. */
  open(uri: string): Promise<void> {
    return this.inOrder(async () => {
      const [hunk] = this.choose("file", uri);
      if (hunk) await goTo(this.review, hunk);
    });
  }

  showRemoved(hunkId?: unknown): Promise<void> {
    return this.inOrder(async () => {
      const [hunk] = this.choose("hunks", hunkId);
      if (!hunk?.before) return void window.setStatusBarMessage("No lines were removed here.", HINT_MS);
      const [file, editor] = [this.review.fileOf(hunk), await goTo(this.review, hunk)];
      if (file && editor && !needsStandIn(file)) await peekRemoved(editor, file, hunk);
    });
  }

  showDiff(scope: "file" | "all", target?: unknown): Promise<void> {
    return this.inOrder(async () => {
      const paths = new Set(this.choose(scope, target).map(({ path }) => path));
      if (!paths.size) return void window.setStatusBarMessage(NOTHING, HINT_MS);
      await showDiff(this.review.files.filter(({ path }) => paths.has(path)));
    });
  }

  /** All that can be done with a hunk's file, its turn and the whole review; and the changed files. */
  async menu(hunkId?: unknown): Promise<void> {
    await this.review.refresh();
    const { files, hunks } = this.review;
    if (!hunks.length) return void window.setStatusBarMessage(NOTHING, HINT_MS);
    const at = this.choose("hunks", hunkId)[0] ?? activeFile(this.review)?.hunks[0];
    // The first row is harmless, since Enter alone takes it.
    const items: (QuickPickItem & { run?: () => unknown })[] = [
      { label: "$(arrow-down) Go to the next hunk", run: () => this.move("next") },
    ];
    const offer = (scope: Choice["scope"], what: string, description: string) =>
      items.push(
        { label: `$(check) Keep ${what}`, description, run: () => this.decide("keep", scope, at?.id) },
        { label: `$(discard) Reject ${what}`, description, run: () => this.decide("reject", scope, at?.id) },
        {
          label: `$(comment) Reject ${what} with a comment…`,
          run: () => this.decide("rejectWithComment", scope, at?.id),
        },
      );
    const inTurn = at ? this.choose("turn", at.id).length : 0;
    if (at) offer("file", "this file", plural(this.choose("file", at.id).length, "hunk"));
    if (at && inTurn < hunks.length) offer("turn", "this turn", plural(inTurn, "hunk"));
    offer("all", "everything", `${plural(hunks.length, "hunk")} in ${plural(files.length, "file")}`);
    items.push(
      { label: "$(diff-multiple) Show everything as one diff", run: () => this.showDiff("all") },
      { label: "Changed files", kind: QuickPickItemKind.Separator },
      ...files.map((file) => ({ ...fileItem(file), run: () => this.open(file.uri) })),
    );
    await (await window.showQuickPick(items, { title: "Review" }))?.run?.();
  }

  private choose(scope: Choice["scope"], target: unknown): Hunk[] {
    const { review } = this;
    if (scope === "all") return review.hunks;
    const named = review.hunks.filter(({ id }) => id === target);
    if (scope === "hunks") return typeof target === "string" ? named : hunksAtCursor(review);
    const uri = target instanceof Uri ? target : typeof target === "string" && !named[0] && Uri.parse(target);
    const file = named[0] ? review.fileOf(named[0]) : uri ? fileShownBy(review, uri) : activeFile(review);
    if (scope === "file") return file?.hunks ?? [];
    const turnId = (typeof target === "string" ? named : hunksAtCursor(review))[0]?.turnId;
    return review.hunks.filter((hunk) => hunk.turnId === turnId);
  }

  /** Returns whether the user went through with it. */
  private async send(verdict: Verdict, choice: Choice): Promise<boolean> {
    if (verdict === "keep") return this.decisions.keep(choice).then(() => true);
    if (verdict === "reject") return this.decisions.reject(choice);
    const comment = await window.showInputBox({
      title: `Reject ${plural(choice.hunks.length, "hunk")}`,
      prompt: "Tell the agent why. It reads this at its next step, or with your next prompt.",
      value: this.comment,
      ignoreFocusOut: true,
    });
    if (comment === undefined) return false;
    this.comment = comment;
    const isRejected = await this.decisions.reject(choice, comment);
    if (isRejected) this.comment = "";
    return isRejected;
  }

  private async moveOrHint(direction: "next" | "previous", hint?: string): Promise<void> {
    const hunk = hunkBesideCursor(this.review, direction);
    if (hunk) await goTo(this.review, hunk);
    if (hint || !hunk) window.setStatusBarMessage(hint && hunk ? `${hint} This is the next.` : NOTHING, HINT_MS);
  }

  /** Each command sees the list and the cursor as the one before has left them, however fast the keys come. */
  private inOrder(work: () => Promise<void>): Promise<void> {
    const done = this.queue.then(() => this.review.refresh()).then(work);
    this.queue = done.catch(() => undefined);
    return done;
  }
}

function fileItem({ uri, status, hunks }: FileHunks): QuickPickItem {
  const count = hunks[0]?.summary || (status === "modified" ? plural(hunks.length, "hunk") : status);
  return { label: `$(${STATUS_ICONS[status]}) ${workspace.asRelativePath(Uri.parse(uri))}`, description: count };
}
