// Inline edit: asks for an instruction, shows the request at its lines while it runs, and leaves the cursor on the
// hunk. An instruction that changed nothing is offered again.
import { basename } from "node:path";
import {
  CancellationTokenSource,
  CodeLens,
  commands,
  Disposable,
  EventEmitter,
  languages,
  Range,
  Selection,
  type TextDocument,
  type TextDocumentChangeEvent,
  TextEditorSelectionChangeKind,
  ThemeColor,
  window,
  workspace,
} from "vscode";
import type { Store } from "../chat/store";
import { toRange } from "../editor/language";
import type { Server } from "../server/server";
import type { InlineResult } from "../shared/protocol";
import { modelOf } from "../shared/state";
import { messageOf, withoutIcons, withoutLinks } from "../shared/text";
import { goTo, selectedRows } from "./cursor";
import { type Hunk, hunksIn, movedRows, type Rows } from "./hunks";
import type { Review } from "./review";

const MAX_LENS_CHARS = 60;
const MAX_MESSAGE_CHARS = 400;

/** One edit, from the key to the answer. Its rows follow the typing. */
interface Edit {
  document: TextDocument;
  rows: Rows;
  /** On an earlier inline edit, a cursor means all of its lines, and a selection only its own. */
  isCursor: boolean;
  /** Set once it has been asked for. */
  request?: { instruction: string; cancellation: CancellationTokenSource; hasUserMoved?: boolean };
}

export class InlineEdits {
  private readonly edits = new Set<Edit>();
  private readonly changes = new EventEmitter<void>();
  private readonly mark = window.createTextEditorDecorationType({
    isWholeLine: true,
    backgroundColor: new ThemeColor("editor.selectionHighlightBackground"),
  });
  private unusedInstruction = "";

  constructor(
    private readonly server: Server,
    private readonly store: Store,
    private readonly review: Review,
    private readonly isInline: (hunk: Hunk) => boolean,
  ) {}

  register(): Disposable {
    const lenses = { onDidChangeCodeLenses: this.changes.event, provideCodeLenses: this.lenses.bind(this) };
    return Disposable.from(
      this.mark,
      languages.registerCodeLensProvider({ scheme: "file" }, lenses),
      workspace.onDidChangeTextDocument((change) => this.followTyping(change)),
      window.onDidChangeTextEditorSelection(({ kind }) => {
        if (kind !== TextEditorSelectionChangeKind.Keyboard && kind !== TextEditorSelectionChangeKind.Mouse) return;
        for (const { request } of this.edits) if (request) request.hasUserMoved = true;
      }),
      window.onDidChangeVisibleTextEditors(() => this.draw()),
    );
  }

  /** With no place, the selection or the cursor's line. With no instruction, it asks for one. */
  async edit(given?: string, place?: { document: TextDocument; selection: Range }): Promise<void> {
    const { document, selection } = place ?? window.activeTextEditor ?? {};
    if (document?.uri.scheme !== "file" || !selection)
      throw new Error("An inline edit needs a file on disk. Open or save one.");
    const edit: Edit = { document, rows: selectedRows(selection), isCursor: selection.isEmpty };
    this.edits.add(edit);
    this.draw();
    try {
      // It starts while the user types.
      void this.server.start();
      const instruction = given?.trim() || (await this.ask(edit));
      if (instruction) await this.run(edit, instruction);
    } finally {
      this.edits.delete(edit);
      this.draw();
    }
  }

  async refine(hunkId: unknown): Promise<void> {
    await this.review.refresh();
    const hunk = this.review.hunks.find(({ id }) => id === hunkId);
    if (hunk && (await goTo(this.review, hunk))) await this.edit();
  }

  /** A button names its edit. A key means the last one in the active file, or else the last of all. */
  cancel(named?: unknown): void {
    const running = [...this.edits].filter(({ request }) => request);
    const here = running.findLast(({ document }) => document === window.activeTextEditor?.document);
    const edit = named ? running.find((candidate) => candidate === named) : (here ?? running.at(-1));
    edit?.request?.cancellation.cancel();
  }

  private ask({ document, rows }: Edit): Promise<string | undefined> {
    const hunks = hunksIn(this.review.fileAt(document.uri)?.hunks ?? [], rows, document.lineCount);
    const lines = rows.last > rows.first ? `lines ${rows.first + 1}–${rows.last + 1}` : `line ${rows.first + 1}`;
    const box = window.createInputBox();
    box.title = `${hunks.some(this.isInline) ? "Refine the edit at" : "Edit"} ${lines} of ${basename(document.fileName)}`;
    box.placeholder = "What should change?";
    box.value = this.unusedInstruction;
    box.ignoreFocusOut = true;
    box.show();
    return new Promise((resolve) => {
      box.onDidAccept(() => {
        if (!box.value.trim()) return;
        resolve(box.value.trim());
        box.hide();
      });
      box.onDidChangeValue((value) => {
        this.unusedInstruction = value;
      });
      box.onDidHide(() => {
        resolve(undefined);
        box.dispose();
      });
    });
  }

  private async run(edit: Edit, instruction: string): Promise<void> {
    const cancellation = new CancellationTokenSource();
    const { document } = edit;
    edit.request = { instruction, cancellation };
    this.unusedInstruction = "";
    this.draw();
    let result: InlineResult;
    try {
      await this.server.ready();
      const range = toRange(rangeOf(edit));
      const params = { uri: document.uri.toString(), range, instruction, model: this.store.state.status.model };
      result = await this.server.request("zagent/edit/inline", params, cancellation.token);
    } catch (error) {
      this.unusedInstruction ||= instruction;
      if (!cancellation.token.isCancellationRequested) void this.report(edit, messageOf(error), { isError: true });
      return;
    }
    if (result.changed) await this.showHunks(edit, result);
    else this.unusedInstruction ||= instruction;
    if (result.changed && result.message) void window.showInformationMessage(withoutLinks(result.message));
    else if (result.message) void this.report(edit, result.message, { isError: result.status !== "completed" });
  }

  /** So that the keys which keep, reject and refine mean this edit. A cursor that the user has moved since stays. */
  private async showHunks(edit: Edit, { sessionId, turnId, range }: InlineResult): Promise<void> {
    await this.review.refresh(sessionId);
    const editor = window.activeTextEditor;
    const [hunk, another] = this.review.fileAt(edit.document.uri)?.hunks.filter((own) => own.turnId === turnId) ?? [];
    if (!hunk || editor?.document !== edit.document || edit.request?.hasUserMoved) return;
    if (another && range && !edit.isCursor) editor.selection = new Selection(range.start.line, 0, range.end.line, 0);
    else await goTo(this.review, hunk);
  }

  private async report(edit: Edit, message: string, { isError }: { isError: boolean }): Promise<void> {
    const isLong = message.length > MAX_MESSAGE_CHARS;
    const needsModel = isError && this.store.state.phase.name === "ready" && modelOf(this.store.state) === "";
    const text = needsModel ? "No model is set up." : `${message.slice(0, MAX_MESSAGE_CHARS)}${isLong ? "…" : ""}`;
    const choices = needsModel ? ["Set Up a Model"] : ["Try Again", ...(isLong ? ["Show All"] : [])];
    const show = isError ? window.showErrorMessage : window.showInformationMessage;
    const choice = await show(withoutLinks(`Nothing was changed. ${text}`), ...choices);
    if (choice === "Set Up a Model") await commands.executeCommand("zagent.setUpModel");
    if (choice === "Show All") await window.showTextDocument(await workspace.openTextDocument({ content: message }));
    if (choice !== "Try Again") return;
    await window.showTextDocument(edit.document.uri, { selection: rangeOf(edit) });
    await commands.executeCommand("zagent.edit");
  }

  private followTyping({ document, contentChanges }: TextDocumentChangeEvent): void {
    for (const edit of this.edits) {
      if (edit.document === document) edit.rows = contentChanges.reduce(movedRows, edit.rows);
    }
  }

  private draw(): void {
    const edits = [...this.edits];
    for (const editor of window.visibleTextEditors) {
      const own = edits.filter(({ document }) => document === editor.document);
      editor.setDecorations(
        this.mark,
        own.map(({ rows }) => new Range(rows.first, 0, rows.last, 0)),
      );
    }
    this.changes.fire();
    void commands.executeCommand(
      "setContext",
      "zagent.editing",
      edits.some(({ request }) => request),
    );
  }

  private lenses(document: TextDocument): CodeLens[] {
    return [...this.edits].flatMap((edit) => {
      if (edit.document !== document || !edit.request) return [];
      const { instruction } = edit.request;
      const short = instruction.length > MAX_LENS_CHARS ? `${instruction.slice(0, MAX_LENS_CHARS)}…` : instruction;
      const range = new Range(edit.rows.first, 0, edit.rows.first, 0);
      return [
        new CodeLens(range, { title: `$(loading~spin) ${withoutIcons(short)}`, command: "" }),
        new CodeLens(range, { title: "Cancel", command: "zagent.cancelEdit", arguments: [edit] }),
      ];
    });
  }
}

const rangeOf = ({ rows, isCursor }: Edit) => new Range(rows.first, 0, isCursor ? rows.first : rows.last + 1, 0);
