// File locations: reports the cursor, turns a selection into an attachment, and opens links.
import { basename, resolve } from "node:path";
import { commands, FileType, Selection, Uri, window, workspace } from "vscode";
import { expandHome } from "../server/programs";
import type { FocusParams, LineRange, PromptAttachment, Range } from "../shared/protocol";
import { openDocument } from "./documents";
import { toRange } from "./language";
import { findLines, linesAt } from "./lines";

export function focus(): FocusParams {
  const editor = window.activeTextEditor;
  if (editor?.document.uri.scheme !== "file") return {};
  return { uri: editor.document.uri.toString(), selection: toRange(editor.selection) };
}

/**
 * With no range, the selection if that file is the active one; with no file, the active one.
 * Selected lines are attached with their text, by which they are found again when the prompt is sent.
 */
export function attachment(given?: Uri, givenRange?: Range): PromptAttachment {
  const editor = window.activeTextEditor;
  const uri = given ?? editor?.document.uri;
  if (!uri) throw new Error("Open a file to attach it, or type @ and its name.");
  const document = openDocument(uri);
  const range = givenRange ?? (editor?.document === document ? editor?.selection : undefined);
  const lines = range && selectedLines(range);
  const name = label(uri.fsPath, lines);
  const text = lines && document && linesAt(document.getText(), lines);
  if (uri.scheme === "file") return { kind: "file", name, path: uri.fsPath, lines, text };
  if (!document) throw new Error(`${name} is not a file on disk. Open it to attach its text.`);
  return { kind: "text", name, text: text ?? document.getText() };
}

/** Attached lines are sent where they now stand. If they are no longer in the file, their text is sent. */
export async function resolveAttachment(attached: PromptAttachment): Promise<PromptAttachment> {
  const { kind, path, lines, text } = attached;
  if (kind !== "file" || !path || !lines || !text) return attached;
  const [opened] = await Promise.allSettled([workspace.openTextDocument(Uri.file(path))]);
  const found = opened.status === "fulfilled" && findLines(opened.value.getText(), text, lines.first);
  return found ? { kind, name: label(path, found), path, lines: found } : attached;
}

/** A selection that ends at the start of a line does not hold that line. */
export function selectedLines({ start, end }: Range): LineRange | undefined {
  if (start.line === end.line && start.character === end.character) return undefined;
  return { first: start.line + 1, last: end.line + (end.character === 0 ? 0 : 1) };
}

function label(path: string, lines?: LineRange): string {
  if (!lines) return basename(path);
  return `${basename(path)}:${lines.first}${lines.last > lines.first ? `-${lines.last}` : ""}`;
}

function fileAt(cwd: string, path: string): Uri {
  // Merely looking at a network path would send the user's Windows credentials to its host.
  if (/^[\\/]{2}/.test(path) && !path.startsWith(cwd)) throw new Error("A link to a network path is not followed.");
  return Uri.file(resolve(cwd, expandHome(path)));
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
