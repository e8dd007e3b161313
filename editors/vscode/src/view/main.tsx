// The chat view. It draws what the extension sends, and decides nothing.
import "@vscode/codicons/dist/codicon.css";
import "./styles/base.css";
import "./styles/log.css";
import "./styles/code.css";
import "./styles/composer.css";
import { render } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";
import type { Item } from "../shared/items";
import { INITIAL_STATE, type Phase, type State } from "../shared/messages";
import { patched } from "../shared/patches";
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
  const [{ state, items }, show] = useState({ state: INITIAL_STATE, items: [] as Item[] });
  useMessages((message) => {
    if (message.type !== "update") return;
    show((shown) => ({ state: { ...shown.state, ...message.state }, items: patched(shown.items, message.patch) }));
  });
  useLayoutEffect(() => post({ type: "ready" }), []);

  const ready = state.phase.name === "ready";
  return (
    <>
      {ready ? <Log key={state.sessionId} items={items} state={state} /> : <StartupScreen phase={state.phase} />}
      {/* Hidden and not removed, so that it still takes the text that the server hands back. */}
      <footer hidden={!PHASES_WITH_PROMPT.includes(state.phase.name)}>
        <Dock state={state} />
        <Composer state={state} prompts={() => items.flatMap((item) => (item.kind === "user" ? item.text : []))} />
      </footer>
      <div class="spoken" role="status">
        {announcement(state, items)}
      </div>
    </>
  );
}

/** For a screen reader, which a live log would drown in deltas. */
function announcement({ questions, running }: State, items: Item[]): string {
  if (questions[0]) return `Permission needed: ${questions[0].title || questions[0].toolName}`;
  const last = items.at(-1);
  return running ? "Working" : last?.kind === "end" ? `Turn ${last.status}` : "";
}

render(
  <Highlighter.Provider value={startHighlighter(HIGHLIGHT_WORKER)}>
    <Chat />
  </Highlighter.Provider>,
  document.getElementById("root") as HTMLElement,
);
