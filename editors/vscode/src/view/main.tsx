// The chat view. It draws what the extension sends, and decides nothing.
import "@vscode/codicons/dist/codicon.css";
import "./styles/base.css";
import "./styles/log.css";
import "./styles/code.css";
import "./styles/question.css";
import "./styles/chats.css";
import "./styles/composer.css";
import "./styles/review.css";
import { render } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";
import { applyUpdates, INITIAL_STATE, otherChats, type Phase, type State, waitingQuestions } from "../shared/state";
import { OtherChats } from "./chats";
import { Highlighter, startHighlighter } from "./code";
import { Composer } from "./composer";
import { Dock } from "./dock";
import { post, useMessages } from "./host";
import { Log } from "./log";
import { StartupScreen } from "./welcome";

declare const HIGHLIGHT_WORKER: string;

/** The box stays through a start or a crash, so that it keeps the focus and what is being typed. */
const PHASES_WITH_PROMPT: Phase["name"][] = ["idle", "starting", "ready", "failed"];

function Chat() {
  const [state, setState] = useState(INITIAL_STATE);
  useMessages((message) => {
    if (message.type === "update") setState((shown) => applyUpdates(shown, message.updates));
  });
  useLayoutEffect(() => post({ type: "ready" }), []);

  const ready = state.phase.name === "ready";
  return (
    <>
      <OtherChats chats={otherChats(state)} />
      {ready ? <Log key={state.sessionId} state={state} /> : <StartupScreen phase={state.phase} />}
      {/* Hidden and not removed, so that it still takes the text that the server hands back. */}
      <footer hidden={!PHASES_WITH_PROMPT.includes(state.phase.name)}>
        <Dock state={state} />
        <Composer state={state} />
      </footer>
      <div class="spoken" role="status">
        {announcement(state)}
      </div>
    </>
  );
}

/** For a screen reader, which a live log would drown in deltas. */
function announcement(state: State): string {
  const [question] = waitingQuestions(state);
  if (question) return `Waiting for your answer: ${question.title}`;
  const last = state.items.at(-1);
  return state.status.running ? "Working" : last?.kind === "turnEnd" ? `Turn ${last.status}` : "";
}

for (const type of ["focus", "blur"]) {
  window.addEventListener(type, () => post({ type: "focusChanged", hasFocus: type === "focus" }));
}

render(
  <Highlighter.Provider value={startHighlighter(HIGHLIGHT_WORKER)}>
    <Chat />
  </Highlighter.Provider>,
  document.getElementById("root") as HTMLElement,
);
