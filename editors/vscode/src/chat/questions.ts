// Answers the transcript's questions, and announces those that the user cannot see.
// A question's reply goes with the answer, however that is given, or else back to the prompt box.
import { commands, EventEmitter, window } from "vscode";
import type { Diffs } from "../editor/diffs";
import { type Plans, planIdOf } from "../editor/plans";
import type { Server } from "../server/server";
import type { QuestionItem, QuestionOption } from "../shared/protocol";
import { withTyped } from "../shared/reply";
import { waitingChoice, waitingQuestions } from "../shared/state";
import { escapeInvisible, withLf, withoutLinks } from "../shared/text";
import type { Store } from "./store";
import type { Unsent } from "./unsent";

/** The questions of the shown chat that wait for an answer. */
export class Questions {
  waiting: QuestionItem[] = [];
  private readonly answering = new Set<string>();
  private readonly replyChanges = new EventEmitter<string>();
  /** A question's reply was changed from outside its card. */
  readonly onReplyChange = this.replyChanges.event;

  constructor(
    private readonly server: Server,
    private readonly store: Store,
    private readonly unsent: Unsent,
    private readonly diffs: Diffs,
    private readonly plans: Plans,
    private readonly isVisible: () => boolean,
  ) {
    store.onChange(() => this.onChange());
    plans.onEdit(({ questionId, text }) => {
      const plan = withLf(text);
      unsent.editReply(questionId, { plan: plan === this.find(questionId)?.subject?.text ? undefined : plan });
      this.replyChanges.fire(questionId);
    });
  }

  find(questionId: string | undefined): QuestionItem | undefined {
    return this.waiting.find((question) => question.id === questionId);
  }

  unansweredChoice(): QuestionItem | undefined {
    const choice = waitingChoice(this.store.state);
    return choice && !this.answering.has(choice.id) ? choice : undefined;
  }

  /** The one whose plan or diff is in the active tab. */
  inActiveTab(): QuestionItem | undefined {
    const uri = window.activeTextEditor?.document.uri;
    return this.find((uri && planIdOf(uri)) ?? this.diffs.activeProposal());
  }

  /** Shows its plan or its diffs in an editor. */
  async open(questionId: string, preserveFocus = false): Promise<void> {
    const { questionKind, subject, diffs } = this.find(questionId) ?? {};
    if (questionKind === "plan" && subject)
      await this.plans.show(questionId, this.unsent.reply(questionId).plan ?? subject.text, preserveFocus);
    else if (diffs) await this.diffs.showProposal(questionId, diffs);
  }

  async answer(questionId: string, optionId: string): Promise<void> {
    const { sessionId } = this.store.state;
    if (!sessionId || !this.find(questionId) || this.answering.has(questionId)) return;
    this.answering.add(questionId);
    try {
      const reply = this.unsent.reply(questionId);
      await this.server.request("zagent/question/answer", { sessionId, questionId, optionId, ...reply });
      this.unsent.dropReply(questionId);
    } catch (error) {
      this.answering.delete(questionId);
      if (!this.find(questionId)) this.unsent.returnReply(questionId);
      throw error;
    }
  }

  /** For a key or a command, which knows no option's id. */
  async decide(question: QuestionItem, decision: QuestionOption["decision"]): Promise<void> {
    const option = question.options.find((offered) => offered.decision === decision);
    if (option) await this.answer(question.id, option.id);
  }

  /** Answers the model's own question with text from the prompt box. */
  async answerWith(question: QuestionItem, text: string): Promise<void> {
    this.unsent.editReply(question.id, withTyped(this.unsent.reply(question.id), question, text));
    this.replyChanges.fire(question.id);
    await this.decide(question, "allow");
  }

  private onChange(): void {
    const before = this.waiting;
    this.waiting = waitingQuestions(this.store.state);
    for (const { id } of before.filter((question) => !this.find(question.id))) {
      if (!this.answering.delete(id)) this.unsent.returnReply(id);
      void this.diffs.closeProposals(id);
      void this.plans.close(id);
    }
    const asked = this.waiting.filter(({ id }) => !before.some((question) => question.id === id));
    if (!this.isVisible()) for (const question of asked) void this.notify(question);
  }

  /** It offers no Allow, because one line cannot show all that would be allowed. Dismissing it answers nothing. */
  private async notify({ id, title, subject, options, questions }: QuestionItem): Promise<void> {
    const { sessionId } = this.store.state;
    const detail = subject?.language === "sh" ? subject.text : questions?.[0]?.question;
    const message = `zagent asks: ${withoutLinks(escapeInvisible(detail ? `${title}: ${detail}` : title))}`;
    const choice = await window.showWarningMessage(message, "Review", ...options.slice(-1).map(({ label }) => label));
    if (choice === "Review") await commands.executeCommand("zagent.sessions", sessionId);
    else if (choice && this.find(id)) await commands.executeCommand("zagent.deny", id);
  }
}
