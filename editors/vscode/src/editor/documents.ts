// Saves and reloads buffers for the server. Neither may lose a keystroke.
import { setImmediate as nextTick } from "node:timers/promises";
import { type Event, type TextDocument, Uri, window, workspace } from "vscode";
import type { DocumentRef, ReloadResult, SaveResult } from "../shared/protocol";
import { withLf } from "../shared/text";

const RELOAD_MS = 1000;

export function openDocument(uri: Uri): TextDocument | undefined {
  return workspace.textDocuments.find((document) => document.uri.toString() === uri.toString());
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
  const onDisk = withLf(new TextDecoder().decode(await workspace.fs.readFile(document.uri)));
  const isFresh = () => document.version !== version || withLf(document.getText()) === onDisk;
  const waitUntilFresh = async () => isFresh() || waitForEvent(workspace.onDidChangeTextDocument, isFresh, RELOAD_MS);

  if (!(await waitUntilFresh())) await showInSideGroup(document, waitUntilFresh);
  await nextTick();
  return { reloaded: isFresh() && !document.isDirty };
}

/** In a group of its own: in the user's, it would take the place of the file that they are typing in, and their keys. */
async function showInSideGroup(document: TextDocument, wait: () => Promise<unknown>): Promise<void> {
  const viewColumn = window.tabGroups.all.length + 1;
  await window.showTextDocument(document, { viewColumn, preserveFocus: true });
  await wait();
  const group = window.tabGroups.all.find((open) => open.viewColumn === viewColumn);
  if (group?.tabs.length === 1 && !group.isActive && !document.isDirty) await window.tabGroups.close(group, true);
}

/** Whether an event that passes the test comes in time. */
export function waitForEvent<T>(event: Event<T>, test: (value: T) => boolean, milliseconds: number): Promise<boolean> {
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
