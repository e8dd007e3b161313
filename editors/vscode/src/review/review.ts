// Holds the unreviewed hunks of every open session, and asks the server again whenever they may have changed.
import { realpathSync } from "node:fs";
import { Disposable, EventEmitter, type TextDocument, Uri, window, workspace } from "vscode";
import { isUnknownSession, type Server } from "../server/server";
import type { ReviewFile } from "../shared/protocol";
import { messageOf, relative } from "../shared/text";
import { type FileHunks, type Hunk, mergeSessions } from "./hunks";
import type { RememberedSessions } from "./remembered";

const PAUSE_MS = 250;

export class Review {
  files: FileHunks[] = [];
  hunks: Hunk[] = [];
  private readonly changes = new EventEmitter<void>();
  readonly onChange = this.changes.event;
  private readonly bySession = new Map<string, ReviewFile[]>();
  private byUri = new Map<string, FileHunks>();
  private readonly staleSessions = new Set<string>();
  /** The uris of the documents that have changed since the list was asked for. */
  private readonly changedDocuments = new Set<string>();
  private listing = Promise.resolve();
  private pause: NodeJS.Timeout | undefined;

  constructor(
    private readonly server: Server,
    private readonly remembered: RememberedSessions,
  ) {}

  /** The server sends no word of a commit, or of a change to a file that is not open. */
  register(): Disposable {
    const watcher = workspace.createFileSystemWatcher("**");
    const onDisk = (uri: Uri) => (this.fileAt(uri) || uri.path.endsWith("/.git/logs/HEAD")) && this.refreshSoon();
    return Disposable.from(
      watcher,
      watcher.onDidCreate(onDisk),
      watcher.onDidChange(onDisk),
      watcher.onDidDelete(onDisk),
      window.onDidChangeWindowState(({ focused }) => focused && this.refreshSoon()),
      window.onDidEndTerminalShellExecution(() => this.refreshSoon()),
      workspace.onDidChangeTextDocument(({ document: { uri }, contentChanges }) => {
        if (!contentChanges.length) return;
        this.changedDocuments.add(uri.toString());
        if (this.fileAt(uri)) this.refreshSoon();
      }),
    );
  }

  fileAt(uri: Uri): FileHunks | undefined {
    return this.byUri.get(uri.toString());
  }

  fileOf({ path }: { path: string }): FileHunks | undefined {
    return this.files.find((file) => file.path === path);
  }

  /** Whether the list's line numbers hold for that document's present text. */
  isCurrent(document: TextDocument): boolean {
    return !this.changedDocuments.has(document.uri.toString());
  }

  /** Lists those sessions again, and any that are due. It resolves when the list is up to date. */
  refresh(...sessionIds: string[]): Promise<void> {
    for (const sessionId of sessionIds) this.staleSessions.add(sessionId);
    this.listing = this.listing.then(() => this.listStale());
    return this.listing;
  }

  /** After a start of the server. A session that another window holds stays that window's. */
  async restore(): Promise<void> {
    for (const sessionId of this.remembered.list()) {
      try {
        await this.server.request("zagent/session/resume", { sessionId });
        await this.refresh(sessionId);
      } catch (error) {
        if (isUnknownSession(error)) this.remembered.set(sessionId, false);
        else this.server.log.info(`The hunks of session ${sessionId} are not shown: ${messageOf(error)}`);
      }
    }
  }

  onServerStopped(): void {
    this.bySession.clear();
    this.staleSessions.clear();
    this.publish();
  }

  private refreshSoon(): void {
    for (const sessionId of this.bySession.keys()) this.staleSessions.add(sessionId);
    clearTimeout(this.pause);
    this.pause = setTimeout(() => this.refresh(), PAUSE_MS);
  }

  private async listStale(): Promise<void> {
    const sessionIds = [...this.staleSessions];
    if (!sessionIds.length) return;
    this.staleSessions.clear();
    this.changedDocuments.clear();
    await Promise.all(sessionIds.map((sessionId) => this.list(sessionId)));
    this.publish();
    if (this.files.some(({ uri }) => this.changedDocuments.has(uri))) this.refreshSoon();
  }

  private async list(sessionId: string): Promise<void> {
    try {
      const { files } = await this.server.request("zagent/review/list", { sessionId });
      const hasHunks = files.length > 0;
      if (!hasHunks || !this.bySession.has(sessionId)) this.remembered.set(sessionId, hasHunks);
      if (hasHunks) this.bySession.set(sessionId, inWorkspace(files));
      else this.bySession.delete(sessionId);
    } catch (error) {
      if (isUnknownSession(error)) this.bySession.delete(sessionId);
      else this.server.log.warn(`The hunks were not listed: ${messageOf(error)}`);
    }
  }

  private publish(): void {
    this.files = mergeSessions(this.bySession);
    this.hunks = this.files.flatMap((file) => file.hunks);
    this.byUri = new Map(this.files.map((file) => [file.uri, file]));
    this.changes.fire();
  }
}

/** Spells each uri as VS Code does. The server names a closed file by its real path, and a folder may be a link. */
function inWorkspace(files: ReviewFile[]): ReviewFile[] {
  const folders = (workspace.workspaceFolders ?? []).map(({ uri }) => ({ uri, real: realPath(uri.fsPath) }));
  return files.map((file) => {
    const uri = Uri.parse(file.uri);
    const folder = folders.find(({ real }) => relative(uri.fsPath, real) !== uri.fsPath);
    return { ...file, uri: (folder ? Uri.joinPath(folder.uri, relative(uri.fsPath, folder.real)) : uri).toString() };
  });
}

function realPath(path: string): string {
  try {
    return realpathSync(path);
  } catch {
    return path;
  }
}
