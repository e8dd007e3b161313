// Answers the transcript's questions, and announces those that the user cannot see.
// Feedback typed in a card goes with the answer, however that is given, or else back to the prompt box.
import { commands, window } from "vscode";
import type { Diffs } from "../editor/diffs";
import type { Server } from "../server/server";
import type { QuestionItem, QuestionOption } from "../shared/protocol";
import { waitingQuestions } from "../shared/state";
import { escapeInvisible, withoutLinks } from "../shared/text";
import type { Store } from "./store";
import type { Unsent } from "./unsent";

/** The questions that wait for an answer. */
export class Questions {
  waiting: QuestionItem[] = [];
  private readonly answered = new Set<string>();

  constructor(
    private readonly server: Server,
    private readonly store: Store,
    private readonly unsent: Unsent,
    private readonly diffs: Diffs,
    private readonly isVisible: () => boolean,
  ) {
    store.onChange(() => this.onChange());
  }

  find(questionId: string): QuestionItem | undefined {
    return this.waiting.find((question) => question.id === questionId);
  }

  async answer(questionId: string, optionId: string): Promise<void> {
    const { sessionId } = this.store.state;
    if (!sessionId || !this.find(questionId) || this.answered.has(questionId)) return;
    this.answered.add(questionId);
    const feedback = this.unsent.takeFeedback(questionId);
    try {
      await this.server.request("zagent/question/answer", { sessionId, questionId, optionId, feedback });
    } catch (error) {
      this.answered.delete(questionId);
      this.unsent.restore({ text: feedback });
      throw error;
    }
  }

  /** For a key or a command, which knows no option's id. */
  async decide(question: QuestionItem, decision: QuestionOption["decision"]): Promise<void> {
    const option = question.options.find((offered) => offered.decision === decision);
    if (option) await this.answer(question.id, option.id);
  }

  private onChange(): void {
    const before = this.waiting;
    this.waiting = waitingQuestions(this.store.state);
    for (const { id } of before.filter((question) => !this.find(question.id))) {
      const text = this.unsent.takeFeedback(id);
      if (text) this.unsent.restore({ text });
      this.answered.delete(id);
      void this.diffs.closeProposals(id);
    }
    const asked = this.waiting.filter(({ id }) => !before.some((question) => question.id === id));
    if (!this.isVisible()) for (const question of asked) void this.notify(question);
  }

  /** It offers no Allow, because one line cannot show all that would be allowed. Dismissing it answers nothing. */
  private async notify({ id, title, subject, options }: QuestionItem): Promise<void> {
    const command = subject?.language === "sh" ? `: ${subject.text}` : "";
    const message = `zagent asks: ${withoutLinks(escapeInvisible(title + command))}`;
    const choice = await window.showWarningMessage(message, "Review", ...options.slice(-1).map(({ label }) => label));
    if (choice === "Review") await commands.executeCommand("zagent.chat");
    else if (choice && this.find(id)) await commands.executeCommand("zagent.deny", id);
  }
}
