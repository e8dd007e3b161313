// The status-bar item, and the context key that turns on the keys for Allow and Deny.
import { commands, type Disposable, StatusBarAlignment, ThemeColor, window } from "vscode";
import { countWaiting, modelOf, otherChats, type State, waitingChat } from "../shared/state";
import { dollars, MODES, percent, tokens } from "../shared/text";
import type { Store } from "./store";

export function showStatus(store: Store): Disposable {
  const item = window.createStatusBarItem("zagent.status", StatusBarAlignment.Right, 100);
  item.name = "zagent";
  let shown = "";
  const draw = () => {
    const [text, tooltip] = [label(store.state), details(store.state)];
    const target = waitingChat(store.state);
    if (shown === text + tooltip + target) return;
    shown = text + tooltip + target;
    const asking = countWaiting(store.state) > 0;
    item.command = target ? { title: "Open the chat", command: "zagent.sessions", arguments: [target] } : "zagent.chat";
    item.text = text;
    item.tooltip = tooltip;
    item.backgroundColor = asking ? new ThemeColor("statusBarItem.warningBackground") : undefined;
    void commands.executeCommand("setContext", "zagent.asking", asking);
  };
  store.onChange(draw);
  draw();
  item.show();
  return item;
}

function label(state: State): string {
  const { phase } = state;
  const { compaction, running, context } = state.status;
  const full = context ? ` ${percent(context.tokens, context.window)}%` : "";
  if (countWaiting(state)) return "$(bell-dot) zagent: waiting for you";
  if (phase.name === "failed") return "$(error) zagent";
  if (compaction) return "$(loading~spin) zagent: compacting";
  const others = otherChats(state).filter((chat) => chat.state === "running").length;
  if (others) return `$(loading~spin) zagent: ${others + Number(running)} running`;
  const busy = running || phase.name === "starting" || phase.name === "installing";
  return `$(${busy ? "loading~spin" : "comment-discussion"}) zagent${full}`;
}

function details(state: State): string {
  const { mode, context, usage } = state.status;
  if (!context) return "Open the zagent chat";
  const cost = usage.cost == null ? "" : ` · ${dollars(usage.cost)}`;
  return `${modelOf(state) || "No model"} · ${MODES[mode].label}\n${tokens(context.tokens)} of ${tokens(context.window)} tokens${cost}`;
}
