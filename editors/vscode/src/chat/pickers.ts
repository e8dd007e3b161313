// Quick picks for models and modes.
import { commands, type QuickPickItem, QuickPickItemKind, window } from "vscode";
import type { Server } from "../server/server";
import type { ModelSetup } from "../server/setup";
import type { Mode } from "../shared/state";
import { MODES } from "../shared/text";
import type { Session } from "./session";
import type { Store } from "./store";

/** With `siblingOf`, a model that is not in the settings yet, at the address of that one. */
type ModelItem = QuickPickItem & { siblingOf?: string | null };

/** Lets the user choose a model or a mode. */
export class Pickers {
  constructor(
    private readonly server: Server,
    private readonly session: Session,
    private readonly store: Store,
    private readonly setup: ModelSetup,
  ) {}

  async pickModel(): Promise<void> {
    const other = { label: "$(edit) Enter a name…", alwaysShow: true };
    const setUp = { label: "$(add) Set up another provider…", alwaysShow: true };
    const choice = await window.showQuickPick(this.models(other, setUp), { title: "The model of this chat" });
    if (choice === setUp) return commands.executeCommand("zagent.setUpModel");
    if (choice?.siblingOf) await this.setup.addSibling(choice.siblingOf, choice.label);
    const model = choice === other ? await window.showInputBox({ prompt: "provider/name" }) : choice?.label;
    if (model?.trim()) await this.session.configure({ model: model.trim() });
  }

  async pickMode(): Promise<void> {
    const items = (Object.keys(MODES) as Mode[]).map((mode) => ({
      mode,
      label: `$(${MODES[mode].icon}) ${MODES[mode].label}`,
      description: mode === this.store.state.status.mode ? "current" : "",
      detail: MODES[mode].detail,
    }));
    const choice = await window.showQuickPick(items, { title: "What the agent may do without asking" });
    if (choice?.mode === "bypassPermissions") {
      const warning = "Let the agent run commands and change files without asking, in this chat?";
      if (!(await window.showWarningMessage(warning, { modal: true }, "Bypass Permissions"))) return;
    }
    if (choice) await this.session.configure({ mode: choice.mode });
  }

  private async models(...actions: ModelItem[]): Promise<ModelItem[]> {
    const { models, model } = await this.server.request("zagent/session/configure", await this.session.ref());
    const siblings = model ? await this.setup.siblings(model) : [];
    return [
      ...models.map((label) => ({ label, description: label === model ? "current" : "" })),
      ...siblings.filter((label) => !models.includes(label)).map((label) => ({ label, siblingOf: model })),
      { label: "", kind: QuickPickItemKind.Separator },
      ...actions,
    ];
  }
}
