// Holds the chat's state, and notifies the webview and the status bar when it changes.
import { randomUUID } from "node:crypto";
import { EventEmitter } from "vscode";
import type { NoticeItem } from "../shared/protocol";
import { applyUpdates, INITIAL_STATE, type State, type Update } from "../shared/state";

export class Store {
  state = INITIAL_STATE;
  private readonly changes = new EventEmitter<Update[]>();
  readonly onChange = this.changes.event;

  apply(...updates: Update[]): void {
    this.state = applyUpdates(this.state, updates);
    this.changes.fire(updates);
  }

  set(values: Partial<State>): void {
    this.apply({ op: "set", values });
  }

  /** A notice of the extension's own. It is not in the session's log. */
  notice(level: NoticeItem["level"], text: string): void {
    this.apply({ op: "add", item: { kind: "notice", id: randomUUID(), level, text } });
  }
}
