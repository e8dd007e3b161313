// What the chat shows. The extension and its webview each hold a copy, and apply the same updates to it.
// Items are immutable, so only a changed one is drawn again.
import type {
  ContextReport,
  ItemPage,
  QuestionItem,
  ReviewFile,
  SessionActivity,
  Status,
  TranscriptChanged,
} from "./protocol";

export type Item = ItemPage["items"][number];
export type Mode = Status["mode"];

export type Phase =
  | { name: "idle" | "untrusted" | "noFolder" | "missing" | "starting" | "ready" }
  | { name: "installing" | "failed"; detail: string };

/** A file that has unreviewed hunks. */
export interface ChangedFileRow extends Pick<ReviewFile, "uri" | "status"> {
  name: string;
  /** For a change that has no lines. */
  summary: string;
  hunks: number;
  added: number;
  removed: number;
}

export interface State {
  phase: Phase;
  sessionId: string | null;
  /** The chats that are open in the server, whether shown or left. */
  chats: SessionActivity[];
  /** The end of the server's transcript, as far back as it has been fetched. */
  items: Item[];
  /** Fetches the items before those. */
  cursor?: string | null;
  status: Status;
  /** For a session that names no model: the one that the server found, "" for none, or null until that is known. */
  detectedModel: string | null;
  report: ContextReport | null;
  /** Of all open sessions. */
  changedFiles: ChangedFileRow[];
  /** What the user has just taken back, in words. */
  redoLabel: string | null;
}

export const INITIAL_STATE: State = {
  phase: { name: "idle" },
  sessionId: null,
  chats: [],
  items: [],
  status: {
    cwd: "",
    mode: "default",
    running: false,
    activity: "",
    usage: { inputTokens: 0, outputTokens: 0, cachedTokens: 0 },
    todos: [],
    queued: [],
    tasks: [],
  },
  detectedModel: null,
  report: null,
  changedFiles: [],
  redoLabel: null,
};

/** A change from the server, an earlier page, or new values for whole fields. */
export type Update =
  TranscriptChanged["changes"][number] | { op: "prepend"; page: ItemPage } | { op: "set"; values: Partial<State> };

export const applyUpdates = (state: State, updates: Update[]): State => updates.reduce(applyUpdate, state);

/** A change to an item that has not been fetched is ignored, as is an operation of a later release. */
function applyUpdate(state: State, update: Update): State {
  const { items } = state;
  const replace = (id: string, replacement: (item: Item) => Item[]): State => {
    const index = items.findLastIndex((item) => item.id === id);
    const item = items[index];
    return item ? { ...state, items: items.toSpliced(index, 1, ...replacement(item)) } : state;
  };
  switch (update.op) {
    case "add":
      if (update.before) return replace(update.before, (next) => [update.item, next]);
      return { ...state, items: [...items, update.item] };
    case "update":
      return replace(update.item.id, () => [update.item]);
    case "append":
      return replace(update.id, (item) => [{ ...item, text: item.text + update.text }]);
    case "remove":
      return replace(update.id, () => []);
    case "reset":
      return { ...state, items: update.items, cursor: update.cursor };
    case "prepend":
      return { ...state, items: [...update.page.items, ...items], cursor: update.page.cursor };
    case "status":
      return { ...state, status: update.status };
    case "set":
      return { ...state, ...update.values };
    default:
      return state;
  }
}

/** The chat that is shown, and those that were left and are still open. */
export const openSessionIds = ({ sessionId, chats }: State): string[] => [
  ...new Set([...(sessionId ? [sessionId] : []), ...chats.map((chat) => chat.sessionId)]),
];

export const modelOf = ({ status, detectedModel }: State): string | null => status.model ?? detectedModel;

export const waitingQuestions = ({ items }: State): QuestionItem[] =>
  items.filter((item): item is QuestionItem => item.kind === "question" && !item.outcome);

/** The model's own question, which the prompt box answers too. */
export const waitingChoice = (state: State): QuestionItem | undefined =>
  waitingQuestions(state).find(({ questionKind }) => questionKind === "choice");

/** Those that were left, and of which there is something to say. */
export const otherChats = ({ chats, sessionId }: State): SessionActivity[] =>
  chats.filter((chat) => chat.label && chat.sessionId !== sessionId);

const waitingChats = (state: State) => otherChats(state).filter((chat) => chat.state === "waiting");

/** The id of another chat that waits, unless the shown one does. */
export const waitingChat = (state: State): string | undefined =>
  waitingQuestions(state).length ? undefined : waitingChats(state)[0]?.sessionId;

export const countWaiting = (state: State): number => waitingQuestions(state).length + waitingChats(state).length;
