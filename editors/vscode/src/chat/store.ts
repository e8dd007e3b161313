// Holds the chat's state, and notifies the webview and the status bar when it changes.
import { EventEmitter } from "vscode";
import { type Attachment, INITIAL_STATE, type State } from "../shared/messages";
import { Transcript } from "./transcript";

export class Store {
  state = INITIAL_STATE;
  transcript = new Transcript();
  private readonly changes = new EventEmitter<void>();
  private readonly drafts = new EventEmitter<{ text: string; attachments: Attachment[] }>();
  readonly onChange = this.changes.event;
  readonly onDraft = this.drafts.event;

  /** With no argument, the transcript has changed. */
  set(change: Partial<State> = {}): void {
    this.state = { ...this.state, ...change };
    this.changes.fire();
  }

  notice(level: "info" | "warning" | "error", text: string): void {
    this.transcript.add({ kind: "notice", level, text });
    this.set();
  }

  /** Adds to what the prompt box holds. */
  draft(text: string, attachments: Attachment[] = []): void {
    this.drafts.fire({ text, attachments });
  }
}
