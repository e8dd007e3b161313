// The chat view. It draws what the extension sends, and decides nothing.
import "@vscode/codicons/dist/codicon.css";
import "./styles/base.css";
import "./styles/log.css";
import "./styles/code.css";
import "./styles/composer.css";
import { render } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";
import type { Item } from "../shared/items";
import { FIRST_STATE, type State } from "../shared/messages";
import { Highlighter, startHighlighter } from "./code";
import { Composer } from "./composer";
import { Dock } from "./dock";
import { post, useMessages } from "./host";
import { Log } from "./log";
import { Obstacle } from "./welcome";

declare const HIGHLIGHT_WORKER: string;

function Chat() {
  const [{ state, items }, show] = useState({ state: FIRST_STATE, items: [] as Item[] });
  useMessages((message) => {
    if (message.type !== "update") return;
    show((shown) => {
      const next = shown.items.slice(0, message.length);
      for (const [index, item] of message.items) next[index] = item;
      return { state: { ...shown.state, ...message.state }, items: next };
    });
  });
  useLayoutEffect(() => post({ type: "ready" }), []);

  const ready = state.phase.name === "ready";
  return (
    <>
      {ready ? <Log key={state.sessionId} items={items} state={state} /> : <Obstacle phase={state.phase} />}
      {/* Hidden and not removed, so that it still takes the text that the server hands back. */}
      <footer hidden={!ready}>
        <Dock state={state} />
        <Composer state={state} prompts={() => items.flatMap((each) => (each.kind === "user" ? each.text : []))} />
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
