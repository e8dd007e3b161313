// Hosts the chat webview in the side bar, and sends it state changes in batches.
import { randomUUID } from "node:crypto";
import { commands, EventEmitter, Uri, type WebviewView, type WebviewViewProvider } from "vscode";
import type { FromView, ToView } from "../shared/messages";
import { countWaiting, type Update } from "../shared/state";
import { page } from "./page";
import type { Store } from "./store";
import type { Unsent } from "./unsent";

export const VIEW_ID = "zagent.conversation";
const BATCH_MS = 30;

/** The chat webview's host. */
export class Panel implements WebviewViewProvider {
  private readonly messages = new EventEmitter<FromView>();
  readonly onMessage = this.messages.event;
  private view: WebviewView | undefined;
  private isPageReady = false;
  private wantsFocus = false;
  private batch: Update[] = [];

  constructor(
    private readonly extensionUri: Uri,
    private readonly store: Store,
    private readonly unsent: Unsent,
  ) {
    store.onChange((updates) => {
      if (!this.batch.length) setTimeout(() => this.flush(), BATCH_MS);
      this.batch.push(...updates);
    });
    unsent.onRestore = (draft) => this.post({ type: "addToDraft", draft });
    unsent.onLeave = () => this.post({ type: "clearDraft" });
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
      if (this.view !== view) return;
      this.view = undefined;
      this.isPageReady = false;
    });
  }

  async focus(): Promise<void> {
    await commands.executeCommand(`${VIEW_ID}.focus`);
    this.wantsFocus = !this.isPageReady;
    this.post({ type: "focus" });
  }

  /** A page that has not loaded misses nothing: it is sent the whole state and draft when it has. */
  post(message: ToView): void {
    if (this.isPageReady) void this.view?.webview.postMessage(message);
  }

  private onPageReady(): void {
    this.isPageReady = true;
    this.batch = [{ op: "set", values: this.store.state }];
    this.flush();
    this.post({ type: "addToDraft", draft: this.unsent.draft });
    if (this.wantsFocus) this.post({ type: "focus" });
    this.wantsFocus = false;
  }

  private flush(): void {
    if (this.batch.length) this.post({ type: "update", updates: this.batch.splice(0) });
    const value = countWaiting(this.store.state);
    if (this.view && value !== (this.view.badge?.value ?? 0)) {
      this.view.badge = { value, tooltip: "Waiting for your answer" };
    }
  }
}
