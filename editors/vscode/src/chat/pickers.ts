// Quick picks for past chats, models and modes.
import { commands, type QuickPickItem, QuickPickItemKind, window } from "vscode";
import type { Server } from "../server/server";
import type { ModelSetup } from "../server/setup";
import type { Mode } from "../shared/state";
import { MODES, messageOf } from "../shared/text";
import type { Session } from "./session";
import type { Store } from "./store";

const MAX_SESSIONS = 500;

/** With `siblingOf`, a model that is not in the settings yet, at the address of that one. */
type ModelItem = QuickPickItem & { siblingOf?: string | null };

/** Lets the user choose a past chat, a model or a mode. */
export class Pickers {
  constructor(
    private readonly server: Server,
    private readonly session: Session,
    private readonly store: Store,
    private readonly setup: ModelSetup,
  ) {}

  /** Leaving a session closes it, and so stops its turn. */
  async confirmLeave(): Promise<boolean> {
    await this.server.ready();
    if (!this.store.state.status.running) return true;
    const question = "The agent is still working. Stop it and leave this chat?";
    return (await window.showWarningMessage(question, { modal: true }, "Stop and Leave")) !== undefined;
  }

  async pickSession(): Promise<void> {
    await this.server.ready();
    const options = { title: "Resume a past chat", placeHolder: "The chats of this workspace, newest first" };
    const choice = await window.showQuickPick(this.sessions(), options);
    if (!choice || choice.sessionId === this.store.state.sessionId || !(await this.confirmLeave())) return;
    try {
      await this.session.resume(choice.sessionId);
    } catch (error) {
      const copy = await window.showWarningMessage(messageOf(error), { modal: true }, "Open a Copy");
      if (copy) await this.session.fork(choice.sessionId);
    }
  }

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

  private async sessions(): Promise<(QuickPickItem & { sessionId: string })[]> {
    const found = [];
    let cursor: string | null | undefined;
    do {
      const page = await this.server.request("zagent/session/list", { cursor });
      found.push(...page.sessions.filter((session) => !session.blank));
      cursor = page.cursor;
    } while (cursor && found.length < MAX_SESSIONS);
    return found.map(({ sessionId, title, updatedAt }) => ({
      sessionId,
      label: title.replaceAll("$(", "\\$("),
      description:
        sessionId === this.store.state.sessionId
          ? "current"
          : new Date(updatedAt).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" }),
    }));
  }
}
