// Shows a proposed edit, or a turn's changes, in VS Code's own diff editor. Both sides are read-only texts.
import { basename } from "node:path";
import { applyPatch } from "diff";
import { commands, Disposable, type Tab, TabInputText, TabInputTextDiff, Uri, window, workspace } from "vscode";
import type { ChangedFile, FileDiff } from "../shared/protocol";
import { withLf } from "../shared/text";

const [PROPOSAL, CHANGE] = ["zagent-proposal", "zagent-change"];
const BATCH_TITLE = "Proposed edits";
const MAX_TEXTS = 1000;
const NOT_HELD = "This text is no longer held. Open it again from the zagent chat.";

type Row = [file: Uri, before: Uri, after: Uri];

/** The question that one side of a proposal belongs to. */
export const questionIdOf = (uri: Uri): string | undefined => (uri.scheme === PROPOSAL ? uri.query : undefined);

/** Opens diff editors, and provides their read-only documents. */
export class Diffs {
  private readonly texts = new Map<string, string>();
  private readonly loading = new Map<string, Promise<unknown>>();
  /** A tab with several diffs tells nothing but its title, so only one is open, for this question. */
  private batchOwner = "none";

  constructor(private readonly changesOf: (turnId: string) => Promise<ChangedFile[]>) {}

  register(): Disposable {
    // Those from before a reload belong to questions that no longer wait.
    void this.closeProposals();
    const provider = { provideTextDocumentContent: (uri: Uri) => this.textOf(uri) };
    return Disposable.from(
      workspace.registerTextDocumentContentProvider(PROPOSAL, provider),
      workspace.registerTextDocumentContentProvider(CHANGE, provider),
    );
  }

  async showProposal(questionId: string, diffs: FileDiff[]): Promise<void> {
    const rows = await Promise.all(diffs.map((diff) => this.proposed(questionId, diff)));
    if (rows.length > 1) {
      await this.closeProposals(this.batchOwner);
      this.batchOwner = questionId;
      await commands.executeCommand("vscode.changes", BATCH_TITLE, rows);
    } else if (rows[0]) {
      const [file, before, after] = rows[0];
      await commands.executeCommand("vscode.diff", before, after, `${basename(file.fsPath)} (proposed)`);
    }
  }

  /** The id of the question whose diffs are in the active tab. */
  activeProposal(): string | undefined {
    const tab = window.tabGroups.activeTabGroup.activeTab;
    return tab && this.ownerOf(tab);
  }

  /** Those of one question, or all. */
  async closeProposals(questionId?: string): Promise<void> {
    const shown = window.tabGroups.all
      .flatMap((group) => group.tabs)
      .filter((tab) => (questionId ? this.ownerOf(tab) === questionId : this.ownerOf(tab)));
    if (shown.length) await window.tabGroups.close(shown, true);
  }

  /** Of one file, or of all. */
  async showChanges(turnId: string, path?: string): Promise<void> {
    const rows = (await this.load(turnId)).filter(([file]) => !path || file.fsPath === Uri.file(path).fsPath);
    if (!rows[0]) throw new Error("The earlier text of that file is no longer stored.");
    if (rows.length > 1) return commands.executeCommand("vscode.changes", "Changes of this turn", rows);
    const [file, before, after] = rows[0];
    await commands.executeCommand("vscode.diff", before, after, `${basename(file.fsPath)} (this turn)`);
  }

  private ownerOf({ input, label }: Tab): string | undefined {
    if (input instanceof TabInputTextDiff) return questionIdOf(input.modified);
    if (input instanceof TabInputText) return questionIdOf(input.uri);
    return label.startsWith(`${BATCH_TITLE} (`) ? this.batchOwner : undefined;
  }

  /** Where the patch no longer fits the file, the patch itself is shown. */
  private async proposed(questionId: string, { path, change, unified }: FileDiff): Promise<Row> {
    const file = Uri.file(path || "change");
    const [opened] = change === "created" ? [] : await Promise.allSettled([workspace.openTextDocument(file)]);
    const before = opened?.status === "fulfilled" ? withLf(opened.value.getText()) : "";
    const after = patched(before, unified);
    if (after !== undefined) return [file, ...this.sides(PROPOSAL, questionId, file, before, after)];
    const patch = Uri.file(`${file.fsPath}.${change}.diff`);
    return [patch, ...this.sides(PROPOSAL, questionId, patch, "", unified)];
  }

  /** A tab that VS Code has restored after a reload gets its texts from the server again. */
  private async textOf(uri: Uri): Promise<string> {
    const turnId = uri.query;
    if (uri.scheme === CHANGE && !this.texts.has(uri.toString())) {
      const loaded = this.loading.get(turnId) ?? this.load(turnId).finally(() => this.loading.delete(turnId));
      this.loading.set(turnId, loaded);
      await Promise.allSettled([loaded]);
    }
    return this.texts.get(uri.toString()) ?? NOT_HELD;
  }

  private async load(turnId: string): Promise<Row[]> {
    return (await this.changesOf(turnId)).map(({ path, before, after }) => {
      const file = Uri.file(path);
      return [file, ...this.sides(CHANGE, turnId, file, before ?? "", after ?? "")];
    });
  }

  private sides(scheme: string, owner: string, file: Uri, before: string, after: string): [Uri, Uri] {
    return [
      this.virtualDocument(scheme, owner, file, "before", before),
      this.virtualDocument(scheme, owner, file, "after", after),
    ];
  }

  /** The address keeps the file's name, which picks the language. */
  private virtualDocument(scheme: string, owner: string, file: Uri, side: string, text: string): Uri {
    const uri = file.with({ scheme, query: owner, fragment: side });
    this.texts.delete(uri.toString());
    this.texts.set(uri.toString(), text);
    for (const oldest of [...this.texts.keys()].slice(0, -MAX_TEXTS)) this.texts.delete(oldest);
    return uri;
  }
}

function patched(text: string, diff: string): string | undefined {
  try {
    const result = applyPatch(text, diff);
    return result === false || result === text ? undefined : result;
  } catch {
    return undefined;
  }
}
