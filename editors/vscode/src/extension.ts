// The extension's entry point. Activation starts nothing: the server starts when it is first needed.
import { type ExtensionContext, window, workspace } from "vscode";
import { registerActions } from "./actions";
import { Panel, VIEW_ID } from "./chat/panel";
import { Pickers } from "./chat/pickers";
import { Questions } from "./chat/questions";
import { Session } from "./chat/session";
import { showStatus } from "./chat/statusbar";
import { Store } from "./chat/store";
import { Turns } from "./chat/turns";
import { Diffs } from "./editor/diffs";
import { reload, save } from "./editor/documents";
import { diagnostics, navigate } from "./editor/language";
import { focus } from "./editor/locations";
import { Installation } from "./server/installation";
import { Keys } from "./server/keys";
import { Server } from "./server/server";
import { ModelSetup } from "./server/setup";

/** VS Code waits for `deactivate`, and for no disposable. */
let stop: (() => Promise<void>) | undefined;

export function activate(context: ExtensionContext): void {
  const log = window.createOutputChannel("zagent", { log: true });
  const store = new Store();
  const diffs = new Diffs();
  const keys = new Keys(context.secrets);
  const panel = new Panel(context.extensionUri, store);
  const questions = new Questions(store, diffs, () => panel.isVisible);
  const installation = new Installation(context.asAbsolutePath("dist"), context.globalStorageUri.fsPath);
  const reportFocus = () => server.notify("zagent/editor/focus", focus());
  const server: Server = new Server(log, installation, keys, {
    handlers: {
      "zagent/permission/request": (request, token) => questions.ask(request, token),
      "zagent/document/save": save,
      "zagent/document/reload": reload,
      "zagent/editor/diagnostics": diagnostics,
      "zagent/editor/navigate": navigate,
    },
    event: (event) => session.onEvent(event),
    phase: (phase) => store.set({ phase }),
    started: async () => {
      await reportFocus();
      await session.reopen();
    },
    stopped: () => {
      questions.denyAll();
      session.onServerStopped();
    },
  });
  const session = new Session(server, store, context.workspaceState);
  const turns = new Turns(server, session, store, diffs);
  const pickers = new Pickers(server, session, store);
  const setup = new ModelSetup(server, keys);
  stop = () => server.stop();

  context.subscriptions.push(
    log,
    diffs.register(),
    showStatus(store),
    ...registerActions({ store, panel, server, session, questions, turns, pickers, setup, diffs }),
    window.registerWebviewViewProvider(VIEW_ID, panel, { webviewOptions: { retainContextWhenHidden: true } }),
    window.onDidChangeActiveTextEditor(reportFocus),
    window.onDidChangeTextEditorSelection(({ textEditor }) => textEditor === window.activeTextEditor && reportFocus()),
    workspace.onDidGrantWorkspaceTrust(() => server.restartIfStarted()),
    workspace.onDidChangeConfiguration((change) => change.affectsConfiguration("zagent") && server.settingsChanged()),
  );
}

export async function deactivate(): Promise<void> {
  await stop?.();
}
