// Handlers for the extension's commands and the webview's messages. Errors show in the chat, or as a notification.
import { commands, type Disposable, env, Uri, window } from "vscode";
import type { Chats } from "./chat/chats";
import { type Panel, VIEW_ID } from "./chat/panel";
import type { Pickers } from "./chat/pickers";
import type { Questions } from "./chat/questions";
import { NoModelError, type Session } from "./chat/session";
import type { Store } from "./chat/store";
import type { Turns } from "./chat/turns";
import type { Unsent } from "./chat/unsent";
import { type Diffs, questionIdOf } from "./editor/diffs";
import { attachment, openFile } from "./editor/locations";
import { planIdOf } from "./editor/plans";
import type { CommandTable } from "./review/register";
import type { Undo } from "./review/undo";
import type { Server } from "./server/server";
import type { ModelSetup } from "./server/setup";
import { type Draft, EMPTY_DRAFT, isCommand } from "./shared/draft";
import { type FromView, VIEW_COMMANDS } from "./shared/messages";
import type { QuestionOption, Range } from "./shared/protocol";
import { modelOf, waitingChat } from "./shared/state";
import { countLines, messageOf, withoutLinks } from "./shared/text";

export interface Services {
  store: Store;
  unsent: Unsent;
  panel: Panel;
  server: Server;
  session: Session;
  chats: Chats;
  questions: Questions;
  turns: Turns;
  pickers: Pickers;
  setup: ModelSetup;
  diffs: Diffs;
  undo: Undo;
}

export function registerActions(services: Services, moreCommands: CommandTable): Disposable[] {
  const { store, panel, server } = services;
  const reportingErrors = async (action: () => unknown) => {
    try {
      await action();
    } catch (error) {
      server.log.error(messageOf(error));
      if (panel.isVisible && store.state.phase.name === "ready") store.notice("error", messageOf(error));
      else void window.showErrorMessage(withoutLinks(messageOf(error)));
    }
  };
  return [
    services.questions.onReplyChange((questionId) => postReply(services, questionId)),
    panel.onMessage((message) => reportingErrors(() => handleViewMessage(services, message))),
    ...Object.entries({ ...commandTable(services), ...moreCommands }).map(([name, action]) =>
      commands.registerCommand(`zagent.${name}`, (...args: never[]) => reportingErrors(() => action(...args))),
    ),
  ];
}

/** Menus pass a `Uri`. The server's code actions and lenses pass strings, as the protocol has them. */
function commandTable(services: Services): CommandTable {
  const { store, unsent, panel, server, session, chats, questions, undo, pickers, setup } = services;
  const uriOf = (given: unknown) =>
    given instanceof Uri ? given : given && typeof given === "string" ? Uri.parse(given) : undefined;
  const rangeOf = (given: unknown) =>
    given && typeof given === "object" && "start" in given ? (given as Range) : undefined;

  const answer = async (given: unknown, decision: QuestionOption["decision"]) => {
    const fromUri = given instanceof Uri ? (questionIdOf(given) ?? planIdOf(given)) : undefined;
    const questionId = typeof given === "string" ? given : (fromUri ?? questions.inActiveTab()?.id);
    if (questionId) {
      const named = questions.find(questionId);
      if (named) return questions.decide(named, decision);
      // It may belong to a chat file.
      return server.execute(decision === "deny" ? "zagent.deny" : "zagent.allow", [questionId, decision]);
    }
    const otherChat = waitingChat(store.state);
    if (otherChat) return commands.executeCommand("zagent.sessions", otherChat);
    const [only, another] = questions.waiting;
    if (another || (decision !== "deny" && !panel.isVisible)) return panel.focus();
    if (!only) return;
    if (decision === "deny") return questions.decide(only, decision);
    if (only.questionKind === "choice") await commands.executeCommand(`${VIEW_ID}.focus`);
    // A key allows only what the user can see, and only the view knows what that is.
    panel.post({ type: "allowIfVisible", questionId: only.id, decision });
  };

  const requireIdle = () => {
    if (store.state.chats.some(({ state, taskCount }) => state !== "idle" || taskCount))
      throw new Error("A change of keys restarts the server. Stop every turn and task first, or wait for them.");
  };

  return {
    chat: (given: unknown) => (typeof given === "string" ? server.execute("zagent.chat", [given]) : panel.focus()),
    new: async () => {
      await panel.focus();
      await server.ready();
      await session.startNew();
    },
    sessions: async (given: unknown) => {
      const sessionId = typeof given === "string" ? given : await chats.pick();
      if (!sessionId) return;
      await panel.focus();
      await chats.open(sessionId);
    },
    ask: async (first: unknown, uri: unknown, range: unknown) => {
      const given = typeof first === "string" ? first : undefined;
      const hasFile = given === undefined ? window.activeTextEditor : uri;
      const files = hasFile ? [attachment(uriOf(uri), rangeOf(range))] : [];
      const text =
        given ?? (await window.showInputBox({ prompt: withoutLinks(`Ask about ${files[0]?.name ?? "the project"}`) }));
      if (!text?.trim()) return;
      await panel.focus();
      await send(session, { text, attachments: files }, { literal: given !== undefined });
    },
    attach: async (uri: unknown, more: unknown) => {
      const uris = Array.isArray(more) && more.length ? more.map(uriOf) : [uriOf(uri)];
      const files = uris.map((file) => attachment(file, rangeOf(more)));
      unsent.restore({ text: "", attachments: files });
      await panel.focus();
    },
    allow: (given: unknown, decision: unknown) =>
      answer(given, decision === "allowAlways" || decision === "allowSession" ? decision : "allow"),
    allowTurn: (given: unknown) => answer(given, "allowTurn"),
    deny: (given: unknown) => answer(given, "deny"),
    cancel: async (...args: unknown[]) =>
      server.execute("zagent.cancel", typeof args[0] === "string" ? args : [(await session.ref()).sessionId]),
    send: (uri: unknown) => server.execute("zagent.send", [uriOf(uri)?.toString()]),
    retry: async (sessionId: unknown) =>
      typeof sessionId === "string"
        ? server.execute("zagent.retry", [sessionId])
        : server.request("zagent/turn/retry", await session.ref()),
    compact: async (given: unknown) => {
      const instructions = typeof given === "string" ? given : undefined;
      await server.request("zagent/session/compact", { ...(await session.ref()), instructions });
    },
    undo: (...args: unknown[]) => (typeof args[0] === "string" ? server.execute("zagent.undo", args) : undo.undo()),
    pickModel: () => pickers.pickModel(),
    pickMode: () => pickers.pickMode(),
    setUpModel: async () => {
      requireIdle();
      const model = await setup.run();
      if (model) await session.configure({ model });
      await panel.focus();
    },
    enterKey: async () => {
      requireIdle();
      if (!(await setup.replaceKey(modelOf(store.state) ?? ""))) await commands.executeCommand("zagent.setUpModel");
    },
    forgetKey: () => {
      requireIdle();
      return setup.forgetKey();
    },
    install: () => Promise.all([server.install(), panel.focus()]),
    restart: () => server.restart(),
    showLog: () => server.log.show(),
    openSettings: () => commands.executeCommand("workbench.action.openSettings", "@ext:zagent.zagent"),
  };
}

function postReply({ panel, unsent }: Services, questionId: string): void {
  panel.post({ type: "reply", questionId, reply: unsent.reply(questionId) });
}

/** With no model, the prompt waits in the box while one is set up. */
async function send(session: Session, ...message: Parameters<Session["send"]>): Promise<void> {
  try {
    await session.send(...message);
  } catch (error) {
    if (!(error instanceof NoModelError)) throw error;
    await commands.executeCommand("zagent.setUpModel");
  }
}

/** While the model waits for an answer, a message would only be queued, so it is the answer. */
async function submit({ session, questions }: Services, draft: Draft, interrupt: boolean): Promise<void> {
  const choice = interrupt || isCommand(draft.text) ? undefined : questions.unansweredChoice();
  if (choice && !draft.attachments.length) return questions.answerWith(choice, draft.text);
  await send(session, draft, { interrupt });
  // An answer cannot carry attachments. The message enters once the question is skipped.
  if (choice) await questions.decide(choice, "deny");
}

async function handleViewMessage(services: Services, message: FromView): Promise<unknown> {
  const { store, unsent, panel, server, session, questions, turns, diffs } = services;
  const { cwd, compaction } = store.state.status;
  switch (message.type) {
    case "ready":
      return server.start();
    case "command":
      return commands.executeCommand(VIEW_COMMANDS[message.name]);
    case "focusChanged":
      // VS Code's own `focusedView` is not set while a webview has the focus.
      return commands.executeCommand("setContext", "zagent.chatFocus", message.hasFocus);
    case "editDraft":
      return unsent.editDraft(message.change);
    case "send":
      unsent.editDraft(EMPTY_DRAFT);
      return submit(services, message.draft, message.interrupt);
    case "loadEarlier":
      return session.loadEarlier(message.cursor);
    case "stop":
      return server.request("zagent/turn/cancel", await session.ref());
    case "withdraw":
      return server.request("zagent/turn/withdraw", {
        ...(await session.ref()),
        pendingInputId: message.pendingInputId,
      });
    case "suggest": {
      const suggestions = await session.suggest(message.word).catch(() => []);
      return panel.post({ type: "suggestions", word: message.word, suggestions });
    }
    case "loadReply":
      // A chat's replies are read just after its cards are drawn.
      await session.ref();
      return postReply(services, message.questionId);
    case "editReply":
      return unsent.editReply(message.questionId, message.change);
    case "answer":
      return questions.answer(message.questionId, message.optionId);
    case "openQuestion":
      await session.ref();
      return questions.open(message.questionId, message.preserveFocus);
    case "openChat":
      return commands.executeCommand("zagent.sessions", message.sessionId);
    case "stopChat":
      return server.request("zagent/turn/cancel", { sessionId: message.sessionId });
    case "closeChat":
      return server.request("zagent/session/close", { sessionId: message.sessionId });
    case "stopTask":
      return server.request("zagent/task/stop", { ...(await session.ref()), taskId: message.taskId });
    case "showChanges":
      return diffs.showChanges(message.turnId, message.path);
    case "countChanges": {
      const files = await turns.changes(message.turnId).catch(() => []);
      const counts = Object.fromEntries(files.map(({ path, diff }) => [path, countLines(diff)]));
      return panel.post({ type: "lineCounts", turnId: message.turnId, counts });
    }
    case "undo":
      return services.undo.undo(message.turnId);
    case "reviewFile":
      return commands.executeCommand(`zagent.${message.action}`, message.uri);
    case "rewind":
      return turns.rewind(message.turnId);
    case "fork":
      return turns.fork(message.turnId);
    case "cancelCompaction":
      return compaction && server.cancelProgress(compaction.compactionId);
    case "refreshContext":
      return session.refreshContext();
    case "openFile":
      return openFile(cwd, message.path, message.line);
    case "copy":
      return env.clipboard.writeText(message.text);
    default:
      return message satisfies never;
  }
}
