// The messages between the extension and its webview.
import type { Draft } from "./draft";
import type { QuestionOption, Draft as ReturnedDraft } from "./protocol";
import type { Reply } from "./reply";
import type { Update } from "./state";

/** By path. */
export type LineCountsByFile = Record<string, { added: number; removed: number }>;

export interface Suggestion {
  text: string;
  detail: string;
}

export type ToView =
  | { type: "update"; updates: Update[] }
  | { type: "addToDraft"; draft: ReturnedDraft }
  | { type: "suggestions"; word: string; suggestions: Suggestion[] }
  | { type: "lineCounts"; turnId: string; counts: LineCountsByFile }
  | { type: "reply"; questionId: string; reply: Reply }
  | { type: "allowIfVisible"; questionId: string; decision: QuestionOption["decision"] }
  | { type: "focus" | "clearDraft" };

/** The only commands that the view can run, and none takes an argument from it. */
export const VIEW_COMMANDS = {
  attach: "zagent.attach",
  compact: "zagent.compact",
  diffAll: "zagent.diffAll",
  enterKey: "zagent.enterKey",
  install: "zagent.install",
  keepAll: "zagent.keepAll",
  openFolder: "workbench.action.files.openFolder",
  openSettings: "zagent.openSettings",
  pickMode: "zagent.pickMode",
  pickModel: "zagent.pickModel",
  redo: "zagent.redo",
  rejectAll: "zagent.rejectAll",
  restart: "zagent.restart",
  retry: "zagent.retry",
  sessions: "zagent.sessions",
  setUpModel: "zagent.setUpModel",
  showLog: "zagent.showLog",
  trust: "workbench.trust.manage",
} as const;

export type FromView =
  | { type: "ready" | "stop" | "cancelCompaction" | "refreshContext" }
  | { type: "command"; name: keyof typeof VIEW_COMMANDS }
  | { type: "editDraft"; change: Partial<Draft> }
  | { type: "send"; draft: Draft; interrupt: boolean }
  | { type: "loadEarlier"; cursor: string }
  | { type: "withdraw"; pendingInputId: string }
  | { type: "suggest"; word: string }
  | { type: "loadReply"; questionId: string }
  | { type: "editReply"; questionId: string; change: Reply }
  | { type: "answer"; questionId: string; optionId: string }
  | { type: "openQuestion"; questionId: string; preserveFocus?: boolean }
  | { type: "openChat" | "stopChat" | "closeChat"; sessionId: string }
  | { type: "focusChanged"; hasFocus: boolean }
  | { type: "stopTask"; taskId: string }
  | { type: "showChanges"; turnId: string; path?: string }
  | { type: "countChanges" | "undo" | "rewind" | "fork"; turnId: string }
  | { type: "reviewFile"; action: "reviewFile" | "keepFile" | "rejectFile"; uri: string }
  | { type: "openFile"; path: string; line?: number }
  | { type: "copy"; text: string };
