// The messages between the extension and its webview. The extension holds the state; the view holds only the draft.
import type { Patch } from "./patches";
import type {
  Answer,
  AttachmentParams,
  Choices,
  ContextReport,
  PermissionRequested,
  Todo,
  TurnSteerQueued,
} from "./protocol";

export type Mode = Choices["mode"];

export type Phase =
  | { name: "idle" | "untrusted" | "noFolder" | "missing" | "starting" | "ready" }
  | { name: "installing" | "failed"; detail: string };

export interface State {
  phase: Phase;
  sessionId: string | null;
  cwd: string;
  /** Null while it is being found out, and empty when there is none. */
  model: string | null;
  mode: Mode;
  running: boolean;
  /** What a turn waits for, when that is neither the model nor a tool. */
  activity: string;
  todos: Todo[];
  queued: TurnSteerQueued[];
  questions: PermissionRequested[];
  context: ContextReport | null;
  compaction: { id: string; percentage: number; message: string } | null;
}

export const NO_SESSION: Omit<State, "phase" | "questions"> = {
  sessionId: null,
  cwd: "",
  model: null,
  mode: "default",
  running: false,
  activity: "",
  todos: [],
  queued: [],
  context: null,
  compaction: null,
};

export const INITIAL_STATE: State = { ...NO_SESSION, phase: { name: "idle" }, questions: [] };

export interface Attachment {
  label: string;
  params: AttachmentParams;
  /** How a message that takes no attachments can name it. */
  mention?: string;
}

export interface Suggestion {
  text: string;
  detail: string;
}

export type ToView =
  | { type: "update"; state: Partial<State>; patch: Patch }
  | { type: "draft"; text: string; attachments: Attachment[] }
  | { type: "suggestions"; word: string; suggestions: Suggestion[] }
  | { type: "allowIfVisible"; requestId: string }
  | { type: "focus" };

/** The only commands that the view can run, and none takes an argument from it. */
export const VIEW_COMMANDS = {
  attach: "zagent.attach",
  compact: "zagent.compact",
  install: "zagent.install",
  openFolder: "workbench.action.files.openFolder",
  openSettings: "zagent.openSettings",
  pickMode: "zagent.pickMode",
  pickModel: "zagent.pickModel",
  restart: "zagent.restart",
  sessions: "zagent.sessions",
  setUpModel: "zagent.setUpModel",
  showLog: "zagent.showLog",
  trust: "workbench.trust.manage",
} as const;

export type FromView =
  | { type: "ready" | "stop" | "cancelCompaction" | "refreshContext" }
  | { type: "command"; name: keyof typeof VIEW_COMMANDS }
  | { type: "send"; text: string; attachments: Attachment[]; interrupt: boolean }
  | { type: "withdraw"; pendingInputId: string }
  | { type: "suggest"; word: string }
  | { type: "answer"; requestId: string; answer: Answer }
  | { type: "showProposal"; requestId: string }
  | { type: "showChanges"; turnId: string; path?: string }
  | { type: "countChanges" | "undo" | "rewind" | "fork"; turnId: string }
  | { type: "openFile"; path: string; line?: number }
  | { type: "copy"; text: string };
