// Saves and reloads buffers for the server. Neither may lose a keystroke.
import { setImmediate as nextTick } from "node:timers/promises";
import { commands, type Event, type TextDocument, Uri, window, workspace } from "vscode";
import type { DocumentRef, ReloadResult, SaveResult } from "../shared/protocol";

const RELOAD_MS = 1000;

export function openDocument(uri: Uri): TextDocument | undefined {
  return workspace.textDocuments.find((each) => each.uri.toString() === uri.toString());
}

export async function save({ uri }: DocumentRef): Promise<SaveResult> {
  const document = openDocument(Uri.parse(uri));
  const saved = document !== undefined && (!document.isDirty || (await document.save()));
  // The didChange of a format-on-save goes out first.
  await nextTick();
  return { saved };
}

/** VS Code has no call for this. Its watcher reloads most files, and showing a file makes it look at the disk. */
export async function reload({ uri }: DocumentRef): Promise<ReloadResult> {
  const document = openDocument(Uri.parse(uri));
  if (!document || document.isDirty) return { reloaded: false };
  const { version } = document;
  const onDisk = new TextDecoder().decode(await workspace.fs.readFile(document.uri)).replaceAll("\r\n", "\n");
  const isFresh = () => document.version !== version || document.getText().replaceAll("\r\n", "\n") === onDisk;
  const freshened = async () => isFresh() || happens(workspace.onDidChangeTextDocument, isFresh, RELOAD_MS);

  if (!(await freshened())) {
    await window.showTextDocument(document, { preserveFocus: true, preview: true });
    // Revert acts on the active editor, whichever that is.
    if (!(await freshened()) && window.activeTextEditor?.document === document && !document.isDirty) {
      await commands.executeCommand("workbench.action.files.revert");
      await freshened();
    }
  }
  await nextTick();
  return { reloaded: isFresh() && !document.isDirty };
}

/** Whether an event that passes the test comes in time. */
export function happens<T>(event: Event<T>, test: (value: T) => boolean, milliseconds: number): Promise<boolean> {
  return new Promise((resolve) => {
    const finish = (happened: boolean) => {
      clearTimeout(timer);
      subscription.dispose();
      resolve(happened);
    };
    const timer = setTimeout(finish, milliseconds, false);
    const subscription = event((value) => test(value) && finish(true));
  });
}
