// The status-bar item, and the context key that turns on the keys for Allow and Deny.
import { commands, type Disposable, StatusBarAlignment, ThemeColor, window } from "vscode";
import type { State } from "../shared/messages";
import { dollars, MODES, percent, tokens } from "../shared/text";
import type { Store } from "./store";

export function showStatus(store: Store): Disposable {
  const item = window.createStatusBarItem("zagent.status", StatusBarAlignment.Right, 100);
  item.name = "zagent";
  item.command = "zagent.chat";
  let shown = "";
  const draw = () => {
    const [text, tooltip] = [label(store.state), details(store.state)];
    if (shown === text + tooltip) return;
    shown = text + tooltip;
    const asking = store.state.questions.length > 0;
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

function label({ phase, questions, compaction, running, context }: State): string {
  const full = context ? ` ${percent(context.tokens, context.window)}%` : "";
  if (questions.length) return "$(bell-dot) zagent: waiting for you";
  if (phase.name === "failed") return "$(error) zagent";
  if (compaction) return "$(loading~spin) zagent: compacting";
  const busy = running || phase.name === "starting" || phase.name === "installing";
  return `$(${busy ? "loading~spin" : "comment-discussion"}) zagent${full}`;
}

function details({ model, mode, context }: State): string {
  if (!context) return "Open the zagent chat";
  const cost = context.usage.cost == null ? "" : ` · ${dollars(context.usage.cost)}`;
  return `${model || "No model"} · ${MODES[mode].label}\n${tokens(context.tokens)} of ${tokens(context.window)} tokens${cost}`;
}
