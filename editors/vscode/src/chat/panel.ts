// The webview in the side bar. It is sent only what differs from what it has, at most once in a short while.
import { randomUUID } from "node:crypto";
import { commands, EventEmitter, Uri, type WebviewView, type WebviewViewProvider } from "vscode";
import type { Item } from "../shared/items";
import type { FromView, State, ToView } from "../shared/messages";
import { patchBetween } from "../shared/patches";
import { page } from "./page";
import type { Store } from "./store";

export const VIEW_ID = "zagent.conversation";
const BATCH_MS = 30;

export class Panel implements WebviewViewProvider {
  private readonly messages = new EventEmitter<FromView>();
  readonly onMessage = this.messages.event;
  private view: WebviewView | undefined;
  /** What the page holds; absent until it has loaded. */
  private sent: { state: Partial<State>; items: Item[] } | undefined;
  private early: ToView[] = [];
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly home: Uri,
    private readonly store: Store,
  ) {
    store.onChange(() => {
      this.timer ??= setTimeout(() => this.flush(), BATCH_MS);
    });
    store.onDraft((draft) => this.post({ type: "draft", ...draft }));
  }

  get isSeen(): boolean {
    return this.view?.visible === true;
  }

  resolveWebviewView(view: WebviewView): void {
    const { webview } = view;
    const dist = Uri.joinPath(this.home, "dist");
    const address = (name: string) => webview.asWebviewUri(Uri.joinPath(dist, name)).toString();
    this.view = view;
    webview.options = { enableScripts: true, enableForms: false, localResourceRoots: [dist] };
    webview.html = page(webview.cspSource, randomUUID(), address("view.js"), address("view.css"));
    webview.onDidReceiveMessage((message: FromView) => {
      if (message.type === "ready") this.welcome();
      this.messages.fire(message);
    });
    view.onDidDispose(() => {
      if (this.view === view) this.view = this.sent = undefined;
    });
  }

  async focus(): Promise<void> {
    await commands.executeCommand(`${VIEW_ID}.focus`);
    this.post({ type: "focus" });
  }

  post(message: ToView): void {
    if (this.sent) void this.view?.webview.postMessage(message);
    else this.early.push(message);
  }

  private welcome(): void {
    this.sent = { state: {}, items: [] };
    this.flush();
    for (const message of this.early.splice(0)) this.post(message);
  }

  private flush(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
    const { sent, view } = this;
    if (!sent || !view) return;
    const { state, transcript } = this.store;
    const changed = Object.entries(state).filter(([key, value]) => sent.state[key as keyof State] !== value);
    this.sent = { state, items: [...transcript.items] };
    this.post({
      type: "update",
      state: Object.fromEntries(changed),
      patch: patchBetween(sent.items, transcript.items),
    });
    if (sent.state.questions !== state.questions) {
      view.badge = { value: state.questions.length, tooltip: "Waiting for your answer" };
    }
  }
}
