// Shows a plan as a Markdown document that the user can edit. It is in memory, and never in the project.
import {
  Disposable,
  EventEmitter,
  type FileChangeEvent,
  FileSystemError,
  type FileSystemProvider,
  FileType,
  type Tab,
  TabInputText,
  type TextDocument,
  Uri,
  window,
  workspace,
} from "vscode";
import { openDocument } from "./documents";

const SCHEME = "zagent-plan";

/** The question that a plan's document belongs to. */
export const planIdOf = (uri: Uri): string | undefined => (uri.scheme === SCHEME ? uri.query : undefined);

const uriOf = (questionId: string) => Uri.from({ scheme: SCHEME, path: "/Plan.md", query: questionId });

/** Opens and closes the documents of plans, and reports edits to them. */
export class Plans {
  /** The text as last saved, by the question's id. */
  private readonly saved = new Map<string, string>();
  private readonly edits = new EventEmitter<{ questionId: string; text: string }>();
  readonly onEdit = this.edits.event;

  register(): Disposable {
    const report = (uri: Uri, text: string | undefined) => {
      const questionId = planIdOf(uri);
      if (questionId && this.saved.has(questionId) && text !== undefined) this.edits.fire({ questionId, text });
    };
    const reportText = (document: TextDocument) => planIdOf(document.uri) && report(document.uri, document.getText());
    const registered = Disposable.from(
      workspace.registerFileSystemProvider(SCHEME, this.fileSystem(), { isCaseSensitive: true }),
      workspace.onDidChangeTextDocument(({ document }) => reportText(document)),
      // "Don't Save" takes the edits back. A change of language closes the document too, and opens it again.
      workspace.onDidOpenTextDocument(reportText),
      workspace.onDidCloseTextDocument(({ uri }) => report(uri, this.saved.get(uri.query))),
    );
    // Those from before a reload belong to questions that no longer wait.
    void this.close();
    return registered;
  }

  async show(questionId: string, text: string, preserveFocus: boolean): Promise<void> {
    if (!this.saved.has(questionId)) this.saved.set(questionId, text);
    await window.showTextDocument(uriOf(questionId), { preview: false, preserveFocus });
  }

  /** That of one question, or all. It is saved first, or VS Code would ask whether to. */
  async close(questionId?: string): Promise<void> {
    if (questionId) this.saved.delete(questionId);
    const uriIn = ({ input }: Tab) =>
      input instanceof TabInputText && planIdOf(input.uri) && (questionId ?? input.uri.query) === input.uri.query
        ? input.uri
        : undefined;
    const tabs = () => window.tabGroups.all.flatMap((group) => group.tabs).filter(uriIn);
    for (const uri of tabs().flatMap((tab) => (tab.isDirty && uriIn(tab)) || [])) {
      await (openDocument(uri) ?? (await workspace.openTextDocument(uri))).save();
    }
    if (tabs().length) await window.tabGroups.close(tabs(), true);
  }

  private fileSystem(): FileSystemProvider {
    const read = (uri: Uri) => new TextEncoder().encode(this.saved.get(uri.query) ?? "");
    const refuse = (uri: Uri) => {
      throw FileSystemError.NoPermissions(uri);
    };
    return {
      onDidChangeFile: new EventEmitter<FileChangeEvent[]>().event,
      watch: () => Disposable.from(),
      stat: (uri) => ({
        type: uri.path === "/" ? FileType.Directory : FileType.File,
        ctime: 0,
        mtime: 0,
        size: read(uri).length,
      }),
      readFile: read,
      writeFile: (uri, content) => {
        if (this.saved.has(uri.query)) this.saved.set(uri.query, new TextDecoder().decode(content));
      },
      readDirectory: () => [],
      createDirectory: refuse,
      delete: refuse,
      rename: refuse,
    };
  }
}
