// Hosts the chat webview in the side bar, and sends it state changes in batches.
import { randomUUID } from "node:crypto";
import { commands, EventEmitter, Uri, type WebviewView, type WebviewViewProvider } from "vscode";
import type { Item } from "../shared/items";
import type { FromView, State, ToView } from "../shared/messages";
import { patchBetween } from "../shared/patches";
import { page } from "./page";
import type { Store } from "./store";

export const VIEW_ID = "zagent.conversation";
const BATCH_MS = 30;

/** The chat webview's host. */
export class Panel implements WebviewViewProvider {
  private readonly messages = new EventEmitter<FromView>();
  readonly onMessage = this.messages.event;
  private view: WebviewView | undefined;
  /** What the page holds; absent until it has loaded. */
  private sent: { state: Partial<State>; items: Item[] } | undefined;
  private queued: ToView[] = [];
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly extensionUri: Uri,
    private readonly store: Store,
  ) {
    store.onChange(() => {
      this.timer ??= setTimeout(() => this.flush(), BATCH_MS);
    });
    store.onDraft((draft) => this.post({ type: "draft", ...draft }));
  }

  get isVisible(): boolean {
    return this.view?.visible === true;
  }

  resolveWebviewView(view: WebviewView): void {
    const { webview } = view;
    const dist = Uri.joinPath(this.extensionUri, "dist");
    const address = (name: string) => webview.asWebviewUri(Uri.joinPath(dist, name)).toString();
    this.view = view;
    webview.options = { enableScripts: true, enableForms: false, localResourceRoots: [dist] };
    webview.html = page(webview.cspSource, randomUUID(), address("view.js"), address("view.css"));
    webview.onDidReceiveMessage((message: FromView) => {
      if (message.type === "ready") this.onPageReady();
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
    else this.queued.push(message);
  }

  private onPageReady(): void {
    this.sent = { state: {}, items: [] };
    this.flush();
    for (const message of this.queued.splice(0)) this.post(message);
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
