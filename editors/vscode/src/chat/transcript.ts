// The list of items, and how live events change it. It knows neither VS Code nor the connection.
import type { Body, Item, ItemOf, Subagent, Tool } from "../shared/items";
import type { Event, Image, RewindTriggered, SubagentProgress, SubagentSpawned } from "../shared/protocol";
import { headAndTail, plural, tokens } from "../shared/text";

export const MAX_OUTPUT_CHARS = 20_000;
export const COMPACTED = "Compacted";
export const CLEARED = "Conversation cleared";

export const masked = (count: number): string => `${plural(count, "old result")} set aside`;

export class Transcript {
  items: Item[] = [];
  /** Those of the prompt that is being sent: its event carries only the text. */
  images: Image[] = [];
  private nextId = 0;
  /** What the running model call has streamed, which a retry withdraws. */
  private streamed: number[] = [];
  private changed: string[] = [];

  add(body: Body, turnId?: string | null, at = this.items.length): number {
    this.items.splice(at, 0, { ...body, id: this.nextId, turnId });
    return this.nextId++;
  }

  /** Changes the last item of that kind that passes the test. */
  update<K extends Item["kind"]>(
    kind: K,
    test: (item: ItemOf<K>) => boolean,
    change: (item: ItemOf<K>) => Partial<ItemOf<K>>,
  ): boolean {
    const index = this.items.findLastIndex((item) => item.kind === kind && test(item as ItemOf<K>));
    const item = this.items[index] as ItemOf<K> | undefined;
    if (item) this.items[index] = { ...item, ...change(item) };
    return item !== undefined;
  }

  updateCall(callId: string, change: (item: Tool) => Partial<Tool>): void {
    this.update("tool", (tool) => tool.callId === callId, change);
  }

  addNote(name: string, text: string, turnId?: string | null): void {
    const last = this.items.at(-1);
    const note = { name, text: headAndTail(text, MAX_OUTPUT_CHARS) };
    if (last?.kind === "notes" && last.turnId === turnId) {
      this.items[this.items.length - 1] = { ...last, notes: [...last.notes, note] };
    } else if (text) {
      this.add({ kind: "notes", notes: [note] }, turnId);
    }
  }

  onEvent({ type, payload, turnId }: Event): void {
    switch (type) {
      case "turn_input_received":
        this.add({ kind: "user", text: payload.text, images: this.images, steering: false }, turnId);
        this.images = [];
        break;
      case "turn_steer_drained":
        this.streamed = [];
        this.add({ kind: "user", text: payload.text, images: [], steering: true }, turnId);
        break;
      case "text_delta":
        this.stream("text", payload.text, turnId);
        break;
      case "reasoning_delta":
        this.stream("reasoning", payload.text, turnId);
        break;
      case "model_retry":
        this.items = this.items.filter((item) => !this.streamed.includes(item.id));
        this.streamed = [];
        break;
      case "usage":
      case "resume":
        this.streamed = [];
        break;
      case "context_added":
        this.addNote(payload.name, payload.text, turnId);
        break;
      case "warning":
        this.add({ kind: "notice", level: "warning", text: payload.message }, turnId);
        break;
      case "hook_run_finished":
        if (payload.outcome === "error" || payload.outcome === "timeout") {
          const text = `The ${payload.event} hook ${payload.command} failed: ${payload.message || payload.outcome}`;
          this.add({ kind: "notice", level: "warning", text }, turnId);
        }
        break;
      case "tool_started": {
        const { toolCallId: callId, toolName: name, title, input } = payload;
        this.add({ kind: "tool", callId, name, title, input, status: "running", output: "", agents: [] }, turnId);
        break;
      }
      case "tool_output":
        this.updateCall(payload.toolCallId, ({ output, status }) =>
          status === "running" ? { output: (output + payload.text).slice(-MAX_OUTPUT_CHARS) } : {},
        );
        break;
      case "permission_denied":
        this.updateCall(payload.toolCallId, ({ status }) => ({ status: status === "running" ? "denied" : status }));
        break;
      case "tool_finished":
        this.updateCall(payload.toolCallId, ({ status }) => ({
          status: !payload.isError ? "done" : status === "denied" ? status : "error",
          output: headAndTail(payload.output, MAX_OUTPUT_CHARS),
          diff: payload.diff,
          durationMs: payload.durationMs,
        }));
        break;
      case "subagent_spawned":
        this.spawn(payload);
        break;
      case "subagent_progress":
        this.updateAgent(payload.taskId, (agent) => ({ steps: withStep(agent, payload) }));
        break;
      case "subagent_message":
        this.updateAgent(payload.taskId, ({ messages }) => ({ messages: [...messages, payload.text] }));
        break;
      case "subagent_stopped":
        this.updateAgent(payload.taskId, ({ steps }) => ({
          status: payload.status === "completed" ? "done" : "error",
          report: payload.text,
          steps: steps.map((step) => (step.status === "running" ? { ...step, status: "error" } : step)),
        }));
        break;
      case "compact_boundary":
        this.add({ kind: "marker", label: COMPACTED, summary: payload.summary }, turnId);
        break;
      case "compact_completed":
        if (payload.state === "completed") {
          const sizes = `${tokens(payload.preCompactTokenCount)} → ${tokens(payload.postCompactTokenCount)} tokens`;
          this.update(
            "marker",
            (marker) => marker.summary !== undefined,
            () => ({ label: `${COMPACTED} · ${sizes}` }),
          );
        }
        break;
      case "compact_failed":
        if (payload.state === "failed") {
          this.add({ kind: "notice", level: "warning", text: `Compaction failed: ${payload.reason}` }, turnId);
        }
        break;
      case "microcompact_boundary":
        this.add({ kind: "marker", label: masked(payload.maskedCount) }, turnId);
        break;
      case "context_cleared":
        this.add({ kind: "marker", label: CLEARED }, turnId);
        break;
      case "checkpoint_created":
        if (payload.kind === "files") this.changed = payload.files ?? [];
        break;
      case "rewind_triggered":
        this.rewind(payload, turnId);
        break;
      case "turn_completed": {
        const { status, usage, error } = payload;
        const changes = this.changed.map((path) => ({ path, undone: false }));
        this.add({ kind: "end", status, usage, error: error?.message, code: error?.code, changes }, payload.turnId);
        this.streamed = [];
        this.changed = [];
        break;
      }
    }
  }

  private stream(kind: "text" | "reasoning", text: string, turnId?: string | null): void {
    const grown =
      this.streamed.length > 0 &&
      this.update(
        kind,
        (item) => this.streamed.includes(item.id),
        (item) => ({ text: item.text + text }),
      );
    if (!grown) this.streamed.push(this.add({ kind, text }, turnId));
  }

  private spawn({ taskId, toolCallId: callId, agentName: name, background }: SubagentSpawned): void {
    const agent: Subagent = {
      taskId,
      callId,
      name,
      background,
      status: "running",
      steps: [],
      messages: [],
      report: "",
    };
    const owns = (parent: Subagent) => parent.steps.some((step) => step.id === callId && step.status === "running");
    this.update(
      "tool",
      (tool) => tool.callId === callId || tool.agents.some(owns),
      ({ agents }) => ({ agents: [...agents, { ...agent, parentTaskId: agents.find(owns)?.taskId }] }),
    );
  }

  private updateAgent(taskId: string, change: (agent: Subagent) => Partial<Subagent>): void {
    this.update(
      "tool",
      ({ agents }) => agents.some((agent) => agent.taskId === taskId),
      ({ agents }) => ({
        agents: agents.map((agent) => (agent.taskId === taskId ? { ...agent, ...change(agent) } : agent)),
      }),
    );
  }

  /** `running` is the turn of a typed /rewind, which stays. */
  private rewind({ targetTurnId, scope, files }: RewindTriggered, running?: string | null): void {
    const first = this.items.findIndex((item) => item.turnId === targetTurnId);
    if (first < 0) return;
    if (scope === "conversation" || scope === "both") {
      this.items = this.items.filter((item, index) => index < first || (running && item.turnId === running));
      return;
    }
    this.items = this.items.map((item, index) => {
      if (item.kind !== "end" || index < first || (scope === "undo" && item.turnId !== targetTurnId)) return item;
      const changes = item.changes.map((file) => ({ ...file, undone: file.undone || files.includes(file.path) }));
      return { ...item, changes };
    });
  }
}

function withStep({ steps }: Subagent, { toolCallId: id, title, status }: SubagentProgress): Subagent["steps"] {
  const index = steps.findLastIndex((step) => step.id === id);
  return index < 0 ? [...steps, { id, title, status }] : steps.with(index, { id, title, status });
}
