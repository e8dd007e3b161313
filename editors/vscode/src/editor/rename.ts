// Asks the file's language server how it would rename a symbol. The server previews and applies the edit.
import { setTimeout as sleep } from "node:timers/promises";
import { commands, Position, Uri, type WorkspaceEdit, workspace } from "vscode";
import type { RenameParams, RenameResult } from "../shared/protocol";
import { messageOf } from "../shared/text";
import { toRange } from "./language";

/** Opening the first file of a language only starts its extension. */
const [TRIES, PAUSE_MS] = [6, 500];

export async function rename({ uri, position, newName }: RenameParams): Promise<RenameResult> {
  const document = await workspace.openTextDocument(Uri.parse(uri));
  const at = new Position(position.line, position.character);
  let failureReason = "";
  for (let attempt = 0; attempt < TRIES; attempt++) {
    if (attempt) await sleep(PAUSE_MS);
    try {
      const edit = await commands.executeCommand<WorkspaceEdit | undefined>(
        "vscode.executeDocumentRenameProvider",
        document.uri,
        at,
        newName,
      );
      if (edit?.size) return { edit: { changes: textEdits(edit) } };
    } catch (error) {
      failureReason = messageOf(error);
    }
  }
  return { failureReason: failureReason || `No extension can rename this symbol in a ${document.languageId} file.` };
}

/** VS Code shows an extension only these, and not the files that an edit would rename. */
function textEdits(edit: WorkspaceEdit) {
  return Object.fromEntries(
    edit
      .entries()
      .map(([file, edits]) => [
        file.toString(),
        edits.map(({ range, newText }) => ({ range: toRange(range), newText })),
      ]),
  );
}
