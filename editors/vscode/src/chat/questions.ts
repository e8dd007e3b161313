// Permission requests that wait for the user. Only a choice answers one: dismissing a notification does not.
import { type CancellationToken, commands, window } from "vscode";
import type { Diffs } from "../editor/diffs";
import type { Answer, PermissionRequested } from "../shared/protocol";
import { escapeInvisible, withoutLinks } from "../shared/text";
import type { Store } from "./store";

/** The permission requests that wait for an answer. */
export class Questions {
  private readonly waiting = new Map<string, (answer: Answer) => void>();

  constructor(
    private readonly store: Store,
    private readonly diffs: Diffs,
    private readonly isVisible: () => boolean,
  ) {}

  ask(request: PermissionRequested, withdrawn: CancellationToken): Promise<Answer> {
    if (withdrawn.isCancellationRequested) return Promise.resolve({ decision: "deny" });
    return new Promise((resolve) => {
      this.waiting.set(request.requestId, resolve);
      withdrawn.onCancellationRequested(() => this.answer(request.requestId, { decision: "deny" }));
      this.store.set({ questions: [...this.store.state.questions, request] });
      if (!this.isVisible()) void this.notify(request);
    });
  }

  answer(requestId: string, answer: Answer): void {
    this.waiting.get(requestId)?.(answer);
    this.waiting.delete(requestId);
    this.store.set({ questions: this.store.state.questions.filter((question) => question.requestId !== requestId) });
    void this.diffs.closeProposal(requestId);
  }

  denyAll(): void {
    for (const requestId of [...this.waiting.keys()]) this.answer(requestId, { decision: "deny" });
  }

  /** It offers no Allow, because one line cannot show all that would be allowed. */
  private async notify({ requestId, title, toolName }: PermissionRequested): Promise<void> {
    const subject = withoutLinks(escapeInvisible(title || toolName));
    const choice = await window.showWarningMessage(`zagent asks: ${subject}`, "Review", "Deny");
    if (choice === "Review") await commands.executeCommand("zagent.chat");
    if (choice === "Deny") this.answer(requestId, { decision: "deny" });
  }
}
