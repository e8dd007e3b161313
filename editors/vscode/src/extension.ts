// The extension's entry point. The server starts when it is first needed, or at once if hunks wait for a review.
import { createHash } from "node:crypto";
import { join } from "node:path";
import { type ExtensionContext, window, workspace } from "vscode";
import { registerActions } from "./actions";
import { Chats } from "./chat/chats";
import { Panel, VIEW_ID } from "./chat/panel";
import { Pickers } from "./chat/pickers";
import { Questions } from "./chat/questions";
import { Session } from "./chat/session";
import { showStatus } from "./chat/statusbar";
import { Store } from "./chat/store";
import { Turns } from "./chat/turns";
import { Unsent } from "./chat/unsent";
import { Diffs } from "./editor/diffs";
import { reload, save } from "./editor/documents";
import { diagnostics, navigate } from "./editor/language";
import { focus } from "./editor/locations";
import { Plans } from "./editor/plans";
import { rename } from "./editor/rename";
import { registerReview } from "./review/register";
import { RememberedSessions } from "./review/remembered";
import { Review } from "./review/review";
import { Undo } from "./review/undo";
import { Installation } from "./server/installation";
import { Keys } from "./server/keys";
import { Server } from "./server/server";
import { ModelSetup } from "./server/setup";
import { messageOf } from "./shared/text";

/** VS Code waits for `deactivate`, and for no disposable. */
let stop: (() => Promise<void>) | undefined;

export function activate(context: ExtensionContext): void {
  const log = window.createOutputChannel("zagent", { log: true });
  const store = new Store();
  const unsent = new Unsent(workspaceStorage(context, "unsent"), (error) =>
    log.warn(`The draft was not stored: ${messageOf(error)}`),
  );
  const keys = new Keys(context.secrets);
  const panel = new Panel(context.extensionUri, store, unsent);
  const installation = new Installation(context.asAbsolutePath("dist"), context.globalStorageUri.fsPath);
  const reportFocus = () => server.notify("zagent/editor/focus", focus());
  const server: Server = new Server(log, installation, keys, {
    handlers: {
      "zagent/document/save": save,
      "zagent/document/reload": reload,
      "zagent/editor/diagnostics": diagnostics,
      "zagent/editor/navigate": navigate,
      "zagent/editor/rename": rename,
    },
    transcript: (notification) => session.onTranscript(notification),
    activity: (activity) => chats.onActivity(activity),
    event: (event) => {
      if (event.type === "review_changed") void review.refresh(event.sessionId);
      if (event.type === "rewind_triggered") undo.onRewind(event.sessionId, event.payload);
    },
    phase: (phase) => store.set({ phase }),
    started: async () => {
      await reportFocus();
      await migrateState(context, unsent);
      await session.reopen();
      void review.restore();
    },
    stopped: () => {
      session.onServerStopped();
      review.onServerStopped();
    },
  });
  const session = new Session(server, store, unsent);
  const turns = new Turns(server, session, store, unsent);
  const diffs = new Diffs((turnId) => turns.changes(turnId));
  const plans = new Plans();
  const chats = new Chats(server, session, store, unsent, () => panel.isVisible);
  const questions = new Questions(server, store, unsent, diffs, plans, () => panel.isVisible);
  const setup = new ModelSetup(server, keys);
  const pickers = new Pickers(server, session, store, setup);
  const remembered = new RememberedSessions(workspaceStorage(context, "review"), (error) =>
    log.warn(`The hunks may not come back after a reload: ${messageOf(error)}`),
  );
  const review = new Review(server, remembered);
  const undo = new Undo(server, session, store, () => panel.isVisible);
  const reviewing = registerReview(server, store, review, undo);
  stop = () => server.stop().finally(() => unsent.flush());

  context.subscriptions.push(
    log,
    diffs.register(),
    plans.register(),
    showStatus(store),
    ...registerActions(
      { store, unsent, panel, server, session, chats, questions, turns, pickers, setup, diffs, undo },
      reviewing.commands,
    ),
    reviewing.disposable,
    window.registerWebviewViewProvider(VIEW_ID, panel, { webviewOptions: { retainContextWhenHidden: true } }),
    window.onDidChangeActiveTextEditor(reportFocus),
    window.onDidChangeTextEditorSelection(({ textEditor }) => textEditor === window.activeTextEditor && reportFocus()),
    workspace.onDidGrantWorkspaceTrust(() => server.restartIfStarted()),
    workspace.onDidChangeConfiguration((change) => change.affectsConfiguration("zagent") && server.settingsChanged()),
  );
  if (remembered.list().length) void server.start();
}

export async function deactivate(): Promise<void> {
  await stop?.();
}

/** One for each workspace. `context.storageUri` would change while another window has the same workspace open. */
function workspaceStorage({ globalStorageUri }: ExtensionContext, name: string): string {
  const digest = createHash("sha256").update(workspace.workspaceFolders?.[0]?.uri.toString() ?? "");
  return join(globalStorageUri.fsPath, name, digest.digest("hex").slice(0, 16));
}

async function migrateState({ workspaceState }: ExtensionContext, unsent: Unsent): Promise<void> {
  await unsent.migrate(workspaceState.get("sessionId"), Object.values(workspaceState.get("outbox", {})));
  for (const key of ["sessionId", "outbox"]) void workspaceState.update(key, undefined);
}
