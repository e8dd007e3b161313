// A reply: what the user has typed or ticked for a question, before they answer it.
import type { ChoiceAnswer, Draft, QuestionItem } from "./protocol";

export interface Reply {
  feedback?: string;
  /** The paths that are left out of a batch of edits. */
  exclude?: string[];
  /** To the model's own questions, in their order. */
  answers?: ChoiceAnswer[];
  /** Present while it differs from the model's. */
  plan?: string;
}

/** What was typed for a question that went unanswered, as it goes back to the prompt box. */
export function asDraft({ feedback, answers = [], plan }: Reply): Draft {
  return {
    text: [...answers.map(({ text }) => text), feedback].filter((text) => text?.trim()).join("\n\n"),
    attachments: plan?.trim() ? [{ kind: "text", name: "Edited plan", text: plan }] : [],
  };
}

export const hasAnswer = ({ feedback, answers = [] }: Reply): boolean =>
  Boolean(feedback?.trim()) || answers.some(({ selected, text }) => selected?.length || text?.trim());

/** Adds text from the prompt box. For a lone question, the numbers of its options choose them. */
export function withTyped(reply: Reply, { questions = [] }: QuestionItem, text: string): Reply {
  const [{ options = [], multiSelect = false } = {}, another] = questions;
  const selected = [...new Set(text.match(/[^\s,]+/g))].map((word) => (/^\d$/.test(word) ? Number(word) - 1 : -1));
  const fits = selected.length === 1 || (multiSelect && selected.length > 1);
  // Among options such as 2, 4 and 8, a digit is itself the answer.
  const isAmbiguous = options.some(({ label }) => /^\d/.test(label));
  if (!another && fits && !isAmbiguous && selected.every((index) => options[index]))
    return { ...reply, answers: [{ ...reply.answers?.[0], selected }] };
  return { ...reply, feedback: [reply.feedback, text].filter(Boolean).join("\n\n") };
}
