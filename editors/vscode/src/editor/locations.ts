// File locations: reports the cursor, turns a selection into an attachment, and opens links.
import { homedir } from "node:os";
import { basename, resolve } from "node:path";
import { commands, FileType, Selection, Uri, window, workspace } from "vscode";
import type { Attachment } from "../shared/messages";
import type { FocusParams, Range } from "../shared/protocol";
import { mention, relative } from "../shared/text";
import { toRange } from "./language";

export function focus(): FocusParams {
  const editor = window.activeTextEditor;
  if (editor?.document.uri.scheme !== "file") return {};
  return { uri: editor.document.uri.toString(), selection: toRange(editor.selection) };
}

/** With no range, the selection if that file is the active one; with no file, the active one. */
export function attachment(cwd: string, given?: Uri, givenRange?: Range): Attachment {
  const editor = window.activeTextEditor;
  const uri = given ?? editor?.document.uri;
  if (!uri) throw new Error("Open a file to attach it, or type @ and its name.");
  const shown = editor?.document.uri.toString() === uri.toString() ? editor : undefined;
  const range = givenRange ?? shown?.selection;
  const lines = range ? lineSpan(range) : "";
  const label = basename(uri.fsPath) + lines;
  if (uri.scheme === "file") {
    const params = { uri: uri.toString(), range: range && lines ? toRange(range) : undefined };
    return { label, params, mention: mention(relative(uri.fsPath, cwd) + lines) };
  }
  if (!shown) throw new Error(`${label} is not a file on disk. Open it to attach its text.`);
  return { label, params: { name: label, text: shown.document.getText(lines ? shown.selection : undefined) } };
}

/** A selection that ends at the start of a line does not hold that line. */
function lineSpan({ start, end }: Range): string {
  if (start.line === end.line && start.character === end.character) return "";
  const last = end.line + (end.character === 0 ? 0 : 1);
  return last > start.line + 1 ? `:${start.line + 1}-${last}` : `:${start.line + 1}`;
}

export function fileAt(cwd: string, path: string): Uri {
  // Merely looking at a network path would send the user's Windows credentials to its host.
  if (/^[\\/]{2}/.test(path) && !path.startsWith(cwd)) throw new Error("A link to a network path is not followed.");
  return Uri.file(resolve(cwd, path.replace(/^~(?=[\\/])/, homedir)));
}

/** A model often gives only the end of a path, so a file that is not there is searched for. */
export async function openFile(cwd: string, path: string, line?: number): Promise<void> {
  const uri = fileAt(cwd, path);
  const [stat] = await Promise.allSettled([workspace.fs.stat(uri)]);
  if (stat.status === "rejected") {
    // A leading symbol would switch Quick Open to commands or tasks.
    const query = basename(path).replace(/^[^\p{L}\p{N}_.]+|\s/gu, "");
    await commands.executeCommand("workbench.action.quickOpen", line ? `${query}:${line}` : query);
  } else if (stat.value.type & FileType.Directory) {
    await commands.executeCommand("revealInExplorer", uri);
  } else {
    const selection = line ? new Selection(line - 1, 0, line - 1, 0) : undefined;
    await commands.executeCommand("vscode.open", uri, { selection });
  }
}
