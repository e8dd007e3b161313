// What the chat shows, in order. Items are immutable, so a changed item is a new object and only it is sent and drawn.
import type { Image, TurnCompleted, Usage } from "./protocol";

export type TurnStatus = TurnCompleted["status"];
export type Progress = "running" | "done" | "error";

export interface Step {
  id: string;
  title: string;
  status: Progress;
}

export interface Subagent {
  taskId: string;
  /** The call that started it: the card's own, or a step of another subagent. */
  callId: string;
  parentTaskId?: string;
  name: string;
  background: boolean;
  status: Progress;
  steps: Step[];
  messages: string[];
  report: string;
}

export interface Change {
  path: string;
  undone: boolean;
  /** Fetched when the list is first drawn. */
  lines?: { added: number; removed: number };
}

export interface Tool {
  kind: "tool";
  callId: string;
  name: string;
  title: string;
  input: Record<string, unknown>;
  status: Progress | "denied";
  output: string;
  diff?: string | null;
  durationMs?: number;
  agents: Subagent[];
}

export interface End {
  kind: "end";
  status: TurnStatus;
  error?: string;
  code?: string;
  usage?: Usage;
  changes: Change[];
}

export type Body =
  | { kind: "user"; text: string; images: Image[]; steering: boolean }
  | { kind: "text"; text: string }
  | { kind: "reasoning"; text: string }
  | { kind: "notes"; notes: { name: string; text: string }[] }
  | { kind: "marker"; label: string; summary?: string }
  | { kind: "notice"; level: "info" | "warning" | "error"; text: string }
  | Tool
  | End;

export type Item = Body & { id: number; turnId?: string | null };
export type ItemOf<K extends Item["kind"]> = Extract<Item, { kind: K }>;
