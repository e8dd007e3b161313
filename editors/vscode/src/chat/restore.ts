// Rebuilds the chat from a session's log, so that it reads as it did live.
import type { Change } from "../shared/items";
import type { AssistantEntry, HistoryResult, Todo, TurnEndEntry } from "../shared/protocol";
import { headAndTail } from "../shared/text";
import { CLEARED, COMPACTED, MAX_OUTPUT_CHARS, masked, Transcript } from "./transcript";

export type Entry = HistoryResult["entries"][number];

export function restore(entries: Entry[]): { transcript: Transcript; todos: Todo[] } {
  const transcript = new Transcript();
  const reverted = new Set(entries.flatMap((entry) => (entry.type === "revert" ? entry.changeIds : [])));
  const begun = new Set<string>();
  let todos: Todo[] = [];
  let turn: { id: string; start: number; changes: Map<string, Change> } | undefined;

  /** With no entry, the server stopped in mid-turn. Its changes can still be undone. */
  const endTurn = (entry?: TurnEndEntry) => {
    if (!turn) return;
    const error = entry ? entry.error?.message : "The server stopped before this turn ended.";
    const changes = [...turn.changes.values()];
    transcript.add({ kind: "end", status: entry?.status ?? "failed", usage: entry?.usage, error, changes }, turn.id);
    turn = undefined;
  };

  for (const entry of activeBranch(entries)) {
    const { turnId } = entry;
    // Background work can still write in the name of a turn that has just ended.
    if (turnId && !begun.has(turnId)) {
      begun.add(turnId);
      endTurn();
      turn = { id: turnId, start: transcript.items.length, changes: new Map() };
    }
    const steering = entry.origin === "steering";
    // The log has a prompt's attachments before the prompt.
    const promptAt = steering ? undefined : turn?.start;
    switch (entry.type) {
      case "user":
        transcript.add({ kind: "user", text: entry.text, images: entry.images ?? [], steering }, turnId, promptAt);
        break;
      case "command":
        transcript.add({ kind: "user", text: entry.text, images: [], steering }, turnId, promptAt);
        transcript.add({ kind: "text", text: entry.reply }, turnId);
        break;
      case "meta_user":
        transcript.addNote(entry.name, entry.text, turnId);
        break;
      case "assistant":
        addReply(transcript, entry);
        break;
      case "tool_result":
        transcript.updateCall(entry.toolCallId, ({ title }) => ({
          title: entry.title || title,
          status: entry.denied ? "denied" : entry.isError ? "error" : "done",
          output: headAndTail(entry.text, MAX_OUTPUT_CHARS),
          diff: entry.diff,
        }));
        break;
      case "fact":
        if (entry.fact.type === "todos") todos = entry.fact.todos;
        if (entry.fact.type === "file_change" && turnId) {
          turn?.changes.set(entry.fact.path, { path: entry.fact.path, undone: reverted.has(entry.id ?? "") });
        }
        break;
      case "compact_boundary":
        transcript.add({ kind: "marker", label: COMPACTED, summary: entry.summary }, turnId);
        break;
      case "microcompact_boundary":
        transcript.add({ kind: "marker", label: masked(Object.keys(entry.shown).length) }, turnId);
        break;
      case "reset":
        todos = [];
        transcript.add({ kind: "marker", label: CLEARED }, turnId);
        break;
      case "turn_completed":
        endTurn(entry);
        break;
    }
  }
  endTurn();
  return { transcript, todos };
}

function addReply(transcript: Transcript, { message, turnId }: AssistantEntry): void {
  if (message.reasoning) transcript.add({ kind: "reasoning", text: message.reasoning }, turnId);
  if (message.text) transcript.add({ kind: "text", text: message.text }, turnId);
  for (const { id: callId, name, arguments: written } of message.toolCalls ?? []) {
    const unfinished = { status: "error", output: "The call did not finish." } as const;
    transcript.add(
      { kind: "tool", callId, name, title: name, input: parsed(written), agents: [], ...unfinished },
      turnId,
    );
  }
}

function parsed(written: string): Record<string, unknown> {
  try {
    const value = JSON.parse(written);
    return value?.constructor === Object ? value : { arguments: written };
  } catch {
    return { arguments: written };
  }
}

/** The entries that no rewind has taken back. */
function activeBranch(entries: Entry[]): Entry[] {
  const kept: Entry[] = [];
  for (const entry of entries) {
    if (entry.type !== "rewind") {
      kept.push(entry);
      continue;
    }
    const first = kept.findIndex((earlier) => earlier.turnId === entry.targetTurnId);
    if (first >= 0) kept.length = first;
  }
  return kept;
}
