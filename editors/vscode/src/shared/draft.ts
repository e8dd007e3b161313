// The draft: the text and the attachments in the prompt box.
import type { Draft as ReturnedDraft } from "./protocol";

export type Draft = Required<ReturnedDraft>;

export const EMPTY_DRAFT: Draft = { text: "", attachments: [] };

/** Nothing that is in the box is replaced, and nothing is attached twice. */
export function merged(draft: Draft, { text, attachments = [] }: ReturnedDraft): Draft {
  const held = new Set(draft.attachments.map((attachment) => JSON.stringify(attachment)));
  return {
    text: [draft.text, text].filter((part) => part.trim()).join("\n\n"),
    attachments: [...draft.attachments, ...attachments.filter((attachment) => !held.has(JSON.stringify(attachment)))],
  };
}

export const isEmpty = ({ text, attachments }: Draft): boolean => !text.trim() && !attachments.length;

/** As the server decides it: a message may also start with `![`, `!=` or `!!`. */
export const isShellCommand = (text: string): boolean => /^!(?![[=!])\s*\S/.test(text);

/** The server runs it, so it needs no model and answers no question. */
export const isCommand = (text: string): boolean => isShellCommand(text) || text.trimStart().startsWith("/");
