import assert from "node:assert/strict";
import { test } from "node:test";
import { type Entry, restore } from "../src/chat/restore";
import { MAX_OUTPUT_CHARS, Transcript } from "../src/chat/transcript";
import type { Item } from "../src/shared/items";
import { patchBetween, patched } from "../src/shared/patches";
import type { Event } from "../src/shared/protocol";

const usage = { inputTokens: 1, outputTokens: 1, cachedTokens: 0 };
const stepEnd = { step: usage, turn: usage, session: usage, contextTokens: 1, window: 10 };

function listening() {
  const transcript = new Transcript();
  const emit = <T extends Event["type"]>(type: T, payload: Extract<Event, { type: T }>["payload"], turnId = "t1") =>
    transcript.onEvent({ type, payload, turnId } as Event);
  const turn = (turnId: string, ...files: string[]) => {
    emit("turn_input_received", { text: turnId }, turnId);
    emit("checkpoint_created", { kind: "files", files }, turnId);
    emit("turn_completed", { turnId, status: "completed", text: "", usage }, turnId);
  };
  return { transcript, emit, turn };
}

const outline = (items: Item[]) => items.map((item) => ("text" in item ? `${item.kind} ${item.text}` : item.kind));
const undone = (items: Item[]) =>
  items.flatMap((item) => (item.kind === "end" ? item.changes.map((c) => c.undone) : []));

test("a retry withdraws the deltas of its own step alone", () => {
  const { transcript, emit } = listening();
  emit("text_delta", { text: "kept" });
  emit("usage", stepEnd);
  emit("reasoning_delta", { text: "gone" });
  emit("text_delta", { text: "gone" });
  emit("warning", { message: "slow" });
  emit("model_retry", { attempt: 1, delayMs: 0, reason: "transient", message: "" });
  emit("text_delta", { text: "again, " });
  emit("text_delta", { text: "whole" });
  assert.deepEqual(outline(transcript.items), ["text kept", "notice slow", "text again, whole"]);
});

test("the view is sent only what a text has gained, and ends up with the same items", () => {
  const { transcript, emit } = listening();
  let [sent, shown] = [[], []] as [Item[], Item[]];
  const flush = () => {
    const patch = patchBetween(sent, transcript.items);
    [sent, shown] = [[...transcript.items], patched(shown, patch)];
    assert.deepEqual(shown, transcript.items);
    return patch.changes;
  };
  emit("text_delta", { text: "one" });
  flush();
  emit("text_delta", { text: " two" });
  assert.deepEqual(flush(), [[0, " two"]]);
  emit("model_retry", { attempt: 1, delayMs: 0, reason: "transient", message: "" });
  emit("text_delta", { text: "one two three" });
  flush();
  transcript.items = [];
  flush();
});

test("live output is bounded and keeps its end", () => {
  const { transcript, emit } = listening();
  emit("tool_started", { toolCallId: "c", toolName: "Bash", title: "", input: {} });
  for (const text of ["x".repeat(MAX_OUTPUT_CHARS * 3), "end"]) emit("tool_output", { toolCallId: "c", text });
  const [tool] = transcript.items;
  assert.ok(tool?.kind === "tool");
  assert.deepEqual([tool.output.length, tool.output.slice(-4)], [MAX_OUTPUT_CHARS, "xend"]);
});

test("a subagent's subagent lands under the step that started it", () => {
  const { transcript, emit } = listening();
  const child = { childSessionId: "", agentName: "explore", description: "", background: false };
  emit("tool_started", { toolCallId: "c", toolName: "Agent", title: "", input: {} });
  emit("subagent_spawned", { ...child, taskId: "outer", toolCallId: "c" });
  emit("subagent_progress", { taskId: "outer", toolCallId: "d", toolName: "Agent", title: "", status: "running" });
  emit("subagent_spawned", { ...child, taskId: "inner", toolCallId: "d" });
  emit("subagent_stopped", { taskId: "inner", status: "completed", text: "found", usage });
  const [tool] = transcript.items;
  assert.ok(tool?.kind === "tool");
  assert.deepEqual(
    tool.agents.map((agent) => `${agent.parentTaskId} ${agent.taskId} ${agent.status}`),
    ["undefined outer running", "outer inner done"],
  );
});

test("undo marks one turn, a rewind of files all from there on, and neither a conflict", () => {
  const { transcript, emit, turn } = listening();
  for (const id of ["t1", "t2", "t3"]) turn(id, "/a", "/b");
  emit("rewind_triggered", { targetTurnId: "t2", scope: "undo", files: ["/a"], conflicts: ["/b"] });
  assert.deepEqual(undone(transcript.items), [false, false, true, false, false, false]);
  emit("rewind_triggered", { targetTurnId: "t2", scope: "files", files: ["/b"], conflicts: [] });
  assert.deepEqual(undone(transcript.items), [false, false, true, true, false, true]);
});

test("a typed rewind drops the later turns and keeps its own", () => {
  const { transcript, emit, turn } = listening();
  for (const id of ["t1", "t2"]) turn(id);
  emit("turn_input_received", { text: "/rewind 1" }, "t3");
  emit("rewind_triggered", { targetTurnId: "t2", scope: "both", files: [], conflicts: [] }, "t3");
  assert.deepEqual(outline(transcript.items), ["user t1", "end", "user /rewind 1"]);
});

test("a log reads as it did live, without what was rewound, and a cut-off turn can be undone", () => {
  const change = { type: "file_change", path: "/a", before: null, after: "x" } as const;
  const entries: Entry[] = [
    { type: "meta_user", name: "attached: a", text: "a", turnId: "t1" },
    { type: "user", text: "one", turnId: "t1" },
    { type: "fact", id: "e3", fact: change, turnId: "t1" },
    { type: "user", text: "also", origin: "steering", turnId: "t1" },
    { type: "turn_completed", status: "completed", usage, turnId: "t1" },
    { type: "usage", usage, turnId: "t1" },
    { type: "user", text: "two", turnId: "t2" },
    { type: "fact", fact: { type: "todos", todos: [{ content: "x", status: "pending" }] }, turnId: "t2" },
    { type: "revert", changeIds: ["e3"] },
    { type: "rewind", targetTurnId: "t2" },
    { type: "user", text: "three", turnId: "t3" },
    {
      type: "assistant",
      turnId: "t3",
      message: { role: "assistant", toolCalls: [{ id: "c", name: "X", arguments: "{" }] },
    },
    { type: "fact", id: "e12", fact: change, turnId: "t3" },
  ];
  const { transcript, todos } = restore(entries);
  assert.deepEqual(outline(transcript.items), ["user one", "notes", "user also", "end", "user three", "tool", "end"]);
  assert.deepEqual([undone(transcript.items), todos], [[true, false], []]);
});

test("a denied call in a log is shown as denied, not as failed", () => {
  const toolCalls = ["a", "b"].map((id) => ({ id, name: "Bash", arguments: "{}" }));
  const failed = { type: "tool_result", toolName: "Bash", text: "no", isError: true } as const;
  const { transcript } = restore([
    { type: "assistant", message: { role: "assistant", toolCalls } },
    { ...failed, toolCallId: "a", denied: true },
    { ...failed, toolCallId: "b" },
  ]);
  assert.deepEqual(
    transcript.items.flatMap((item) => (item.kind === "tool" ? [item.status] : [])),
    ["denied", "error"],
  );
});
