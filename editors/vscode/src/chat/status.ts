// How an event changes what is shown around the transcript.
import type { State } from "../shared/messages";
import type { Event } from "../shared/protocol";

export function stateAfter(state: State, { type, payload }: Event): Partial<State> {
  switch (type) {
    case "session_started":
    case "session_resumed":
      return { cwd: payload.cwd, mode: payload.mode, model: payload.model ?? null };
    case "session_configured":
      return { mode: payload.mode, model: payload.model ?? state.model };
    case "turn_started":
      return { running: true };
    case "turn_completed":
      return { running: false, activity: "" };
    case "cancel":
      return { activity: "Stopping" };
    case "model_retry":
      return { activity: `Trying again (attempt ${payload.attempt}): ${payload.message}` };
    case "hook_run_started":
      return { activity: `Running the ${payload.event} hook` };
    case "hook_run_finished":
    case "text_delta":
    case "reasoning_delta":
      return { activity: "" };
    case "usage":
      return {
        activity: "",
        context: state.context && {
          ...state.context,
          tokens: payload.contextTokens,
          window: payload.window,
          usage: payload.session,
        },
      };
    case "todos_changed":
      return { todos: payload.todos };
    case "turn_steer_queued":
      return { queued: [...state.queued, payload] };
    case "turn_steer_drained":
    case "turn_steer_discarded":
      return { queued: state.queued.filter((input) => input.pendingInputId !== payload.pendingInputId) };
    case "compact_started":
      return { compaction: { id: payload.compactionId, percentage: 0, message: payload.reason ?? "" } };
    case "compact_progress":
      return { compaction: { id: payload.compactionId, percentage: payload.percentage, message: payload.message } };
    case "compact_completed":
    case "compact_failed":
      return state.compaction?.id === payload.compactionId ? { compaction: null } : {};
    default:
      return {};
  }
}
