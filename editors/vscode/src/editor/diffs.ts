// Shows a proposed edit, or a turn's changes, in VS Code's own diff editor. Both sides are read-only texts.
import { basename } from "node:path";
import { applyPatch } from "diff";
import { commands, Disposable, TabInputText, TabInputTextDiff, Uri, window, workspace } from "vscode";
import type { ChangedFile, PermissionRequested } from "../shared/protocol";
import { fileAt } from "./locations";

const [PROPOSAL, CHANGE] = ["zagent-proposal", "zagent-change"];
const MAX_TEXTS = 1000;

/** The request that one side of a proposal belongs to. */
export const requestIdOf = (uri: Uri): string | undefined => (uri.scheme === PROPOSAL ? uri.query : undefined);

/** Opens diff editors, and provides their read-only documents. */
export class Diffs {
  private readonly texts = new Map<string, string>();

  register(): Disposable {
    const provideTextDocumentContent = (uri: Uri) =>
      this.texts.get(uri.toString()) ?? "This text is no longer held. Open it again from the zagent chat.";
    return Disposable.from(
      workspace.registerTextDocumentContentProvider(PROPOSAL, { provideTextDocumentContent }),
      workspace.registerTextDocumentContentProvider(CHANGE, { provideTextDocumentContent }),
    );
  }

  /** Where the patch no longer fits the file, the patch itself is shown. */
  async showProposal({ requestId, input, diff }: PermissionRequested, cwd: string): Promise<void> {
    if (!diff) return;
    const file = fileAt(cwd, typeof input.file_path === "string" ? input.file_path : "change");
    const [opened] = diff.startsWith("--- /dev/null")
      ? []
      : await Promise.allSettled([workspace.openTextDocument(file)]);
    const before = opened?.status === "fulfilled" ? opened.value.getText().replaceAll("\r\n", "\n") : "";
    const after = patched(before, diff);
    if (after === undefined) {
      await window.showTextDocument(
        this.virtualDocument(PROPOSAL, requestId, Uri.file(`${file.fsPath}.diff`), "patch", diff),
      );
      return;
    }
    const sides = this.sides(PROPOSAL, requestId, file, before, after);
    await commands.executeCommand("vscode.diff", ...sides, `${basename(file.fsPath)} (proposed)`);
  }

  async closeProposal(requestId: string): Promise<void> {
    const shown = window.tabGroups.all
      .flatMap((group) => group.tabs)
      .filter(({ input }) => {
        const uri = input instanceof TabInputTextDiff ? input.modified : input instanceof TabInputText && input.uri;
        return uri && requestIdOf(uri) === requestId;
      });
    if (shown.length) await window.tabGroups.close(shown, true);
  }

  async showChanges(turnId: string, files: ChangedFile[]): Promise<void> {
    const rows = files.map(({ path, before, after }) => {
      const file = Uri.file(path);
      return [file, ...this.sides(CHANGE, turnId, file, before ?? "", after ?? "")] as const;
    });
    if (rows.length === 1 && rows[0]) {
      const [file, before, after] = rows[0];
      await commands.executeCommand("vscode.diff", before, after, `${basename(file.fsPath)} (this turn)`);
    } else {
      await commands.executeCommand("vscode.changes", "Changes of this turn", rows);
    }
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
