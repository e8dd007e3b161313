// Stores sent prompts until the session's log has them, so that a crash or a reload loses none.
import type { Memento } from "vscode";
import type { Item } from "../shared/items";
import type { Event } from "../shared/protocol";

const KEY = "outbox";

export class Outbox {
  constructor(private readonly storage: Memento) {}

  onEvent({ type, payload, turnId }: Event): void {
    if (type === "turn_input_received" && turnId) this.set(turnId, payload.text);
    else if (type === "turn_completed") this.set(payload.turnId, undefined);
    else if (type === "turn_steer_queued") this.set(payload.pendingInputId, payload.text);
    else if (type === "turn_steer_drained" || type === "turn_steer_discarded") {
      this.set(payload.pendingInputId, undefined);
    }
  }

  /** Empties it, and gives the texts that the restored chat lacks. */
  takeLost(restored: Item[]): string[] {
    const logged = new Set(restored.map((item) => item.kind === "user" && item.turnId));
    const lost = Object.entries(this.texts).flatMap(([id, text]) => (logged.has(id) ? [] : (text ?? [])));
    void this.storage.update(KEY, undefined);
    return lost;
  }

  /** By the id of the turn or of the queued input. */
  private get texts(): Record<string, string | undefined> {
    return this.storage.get(KEY, {});
  }

  private set(id: string, text: string | undefined): void {
    void this.storage.update(KEY, { ...this.texts, [id]: text });
  }
}
