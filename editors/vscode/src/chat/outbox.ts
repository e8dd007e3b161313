// What the user has sent and the conversation may not hold yet. It is stored, so that it outlives a crash or a reload.
import type { Memento } from "vscode";
import type { Item } from "../shared/items";
import type { Event } from "../shared/protocol";

const KEY = "outbox";

export class Outbox {
  constructor(private readonly memory: Memento) {}

  hear({ type, payload, turnId }: Event): void {
    if (type === "turn_input_received" && turnId) this.set(turnId, payload.text);
    else if (type === "turn_completed") this.set(payload.turnId, undefined);
    else if (type === "turn_steer_queued") this.set(payload.pendingInputId, payload.text);
    else if (type === "turn_steer_drained" || type === "turn_steer_discarded") {
      this.set(payload.pendingInputId, undefined);
    }
  }

  /** Empties it, and gives the texts that the restored chat lacks. */
  takeLost(restored: Item[]): string[] {
    const logged = new Set(restored.map((each) => each.kind === "user" && each.turnId));
    const lost = Object.entries(this.texts).flatMap(([id, text]) => (logged.has(id) ? [] : (text ?? [])));
    void this.memory.update(KEY, undefined);
    return lost;
  }

  /** By the id of the turn or of the queued input. */
  private get texts(): Record<string, string | undefined> {
    return this.memory.get(KEY, {});
  }

  private set(id: string, text: string | undefined): void {
    void this.memory.update(KEY, { ...this.texts, [id]: text });
  }
}
