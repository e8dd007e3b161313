// Asks the file's language server how it would rename a symbol. The server previews and applies the edit.
import { setTimeout as sleep } from "node:timers/promises";
import { commands, Position, type TextEdit, Uri, type WorkspaceEdit, workspace } from "vscode";
import type { RenameParams, RenameResult } from "../shared/protocol";
import { messageOf } from "../shared/text";
import { toRange } from "./language";

/** Opening the first file of a language only starts its extension. */
const [TRIES, PAUSE_MS] = [20, 500];

export async function rename({ uri, position, newName }: RenameParams): Promise<RenameResult> {
  const document = await workspace.openTextDocument(Uri.parse(uri));
  const at = [document.uri, new Position(position.line, position.character)];
  const ask = () =>
    commands.executeCommand<WorkspaceEdit | undefined>("vscode.executeDocumentRenameProvider", ...at, newName);

  // With no provider yet, the edit is empty. A refusal is an answer too.
  const isAnswered = async () => {
    const [answer] = await Promise.allSettled([ask()]);
    return answer.status === "rejected" || Boolean(answer.value?.size);
  };
  for (let tries = 1; !(await isAnswered()) && tries < TRIES; tries++) await sleep(PAUSE_MS);
  // While its project loads, TypeScript renames in the open files alone. It answers this only once that is done.
  await Promise.allSettled([commands.executeCommand("vscode.executeTypeDefinitionProvider", ...at)]);
  try {
    const edit = await ask();
    if (edit?.size) return { edit: { changes: textEdits(edit) } };
    return { failureReason: `No extension can rename this symbol in a ${document.languageId} file.` };
  } catch (error) {
    return { failureReason: messageOf(error) };
  }
}

/** VS Code shows an extension only these, and not the files that an edit would rename. */
function textEdits(edit: WorkspaceEdit) {
  const plain = ({ range, newText }: TextEdit) => ({ range: toRange(range), newText });
  return Object.fromEntries(edit.entries().map(([file, edits]) => [file.toString(), edits.map(plain)]));
}
