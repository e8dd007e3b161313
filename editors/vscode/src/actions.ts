// Handlers for the extension's commands and the webview's messages. Errors show in the chat, or as a notification.
import { commands, type Disposable, env, Uri, window } from "vscode";
import type { Panel } from "./chat/panel";
import type { Pickers } from "./chat/pickers";
import type { Questions } from "./chat/questions";
import { NoModelError, type Session } from "./chat/session";
import type { Store } from "./chat/store";
import type { Turns } from "./chat/turns";
import type { Unsent } from "./chat/unsent";
import { type Diffs, questionIdOf } from "./editor/diffs";
import { attachment, openFile } from "./editor/locations";
import type { CommandTable } from "./review/register";
import type { Undo } from "./review/undo";
import type { Server } from "./server/server";
import type { ModelSetup } from "./server/setup";
import { type Draft, EMPTY_DRAFT } from "./shared/draft";
import { type FromView, VIEW_COMMANDS } from "./shared/messages";
import type { QuestionOption, Range } from "./shared/protocol";
import { modelOf } from "./shared/state";
import { countLines, messageOf, withoutLinks } from "./shared/text";

export interface Services {
  store: Store;
  unsent: Unsent;
  panel: Panel;
  server: Server;
  session: Session;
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
    panel.onMessage((message) => reportingErrors(() => handleViewMessage(services, message))),
    ...Object.entries({ ...commandTable(services), ...moreCommands }).map(([name, action]) =>
      commands.registerCommand(`zagent.${name}`, (...args: never[]) => reportingErrors(() => action(...args))),
    ),
  ];
}

/** Menus pass a `Uri`. The server's code actions and lenses pass strings, as the protocol has them. */
function commandTable(services: Services): CommandTable {
  const { store, unsent, panel, server, session, questions, undo, pickers, setup } = services;
  const uriOf = (given: unknown) =>
    given instanceof Uri ? given : given && typeof given === "string" ? Uri.parse(given) : undefined;
  const rangeOf = (given: unknown) =>
    given && typeof given === "object" && "start" in given ? (given as Range) : undefined;

  const answer = async (given: unknown, decision: QuestionOption["decision"]) => {
    const questionId = given instanceof Uri ? questionIdOf(given) : typeof given === "string" ? given : undefined;
    if (questionId) {
      const named = questions.find(questionId);
      if (named) return questions.decide(named, decision);
      // It may belong to a chat file.
      return server.execute(decision === "deny" ? "zagent.deny" : "zagent.allow", [questionId, decision]);
    }
    const [only, another] = questions.waiting;
    if (another || (decision !== "deny" && !panel.isVisible)) return panel.focus();
    // A key allows only what the user can see, and only the view knows what that is.
    if (only && decision !== "deny") panel.post({ type: "allowIfVisible", questionId: only.id });
    else if (only) await questions.decide(only, decision);
  };

  const requireIdle = () => {
    if (store.state.status.running)
      throw new Error("A change of keys restarts the server. Stop the turn first, or wait for it.");
  };

  return {
    chat: () => panel.focus(),
    new: async () => {
      await panel.focus();
      if (await pickers.confirmLeave()) await session.startNew();
    },
    sessions: async () => {
      await pickers.pickSession();
      await panel.focus();
    },
    ask: async (first: unknown, uri: unknown, range: unknown) => {
      const given = typeof first === "string" ? first : undefined;
      const hasFile = given === undefined ? window.activeTextEditor : uri;
      const files = hasFile ? [attachment(uriOf(uri), rangeOf(range))] : [];
      const text =
        given ?? (await window.showInputBox({ prompt: withoutLinks(`Ask about ${files[0]?.name ?? "the project"}`) }));
      if (!text?.trim()) return;
      await panel.focus();
      await send(session, { text, attachments: files });
    },
    attach: async (uri: unknown, more: unknown) => {
      const uris = Array.isArray(more) && more.length ? more.map(uriOf) : [uriOf(uri)];
      const files = uris.map((file) => attachment(file, rangeOf(more)));
      unsent.restore({ text: "", attachments: files });
      await panel.focus();
    },
    allow: (given: unknown, decision: unknown) =>
      answer(given, decision === "allowAlways" || decision === "allowSession" ? decision : "allow"),
    deny: (given: unknown) => answer(given, "deny"),
    cancel: (given: unknown) => server.execute("zagent.cancel", typeof given === "string" ? [given] : []),
    send: (uri: unknown) => server.execute("zagent.send", [uriOf(uri)?.toString()]),
    retry: async () => server.request("zagent/turn/retry", await session.ref()),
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

/** With no model, the prompt waits in the box while one is set up. */
async function send(session: Session, draft: Draft, interrupt = false): Promise<void> {
  try {
    await session.send(draft, interrupt);
  } catch (error) {
    if (!(error instanceof NoModelError)) throw error;
    await commands.executeCommand("zagent.setUpModel");
  }
}

async function handleViewMessage(services: Services, message: FromView): Promise<unknown> {
  const { store, unsent, panel, server, session, questions, turns, pickers, diffs } = services;
  const { cwd, compaction } = store.state.status;
  switch (message.type) {
    case "ready":
      return server.start();
    case "command":
      return commands.executeCommand(VIEW_COMMANDS[message.name]);
    case "editDraft":
      return unsent.editDraft(message.change);
    case "send":
      unsent.editDraft(EMPTY_DRAFT);
      return send(session, message.draft, message.interrupt);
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
    case "editFeedback":
      return unsent.setFeedback(message.questionId, message.text);
    case "answer":
      return questions.answer(message.questionId, message.optionId);
    case "showProposal": {
      const diff = questions.find(message.questionId)?.diffs?.find(({ path }) => path === message.path);
      return diff && diffs.showProposal(message.questionId, diff);
    }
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
      return (await pickers.confirmLeave()) && turns.fork(message.turnId);
    case "cancelCompaction":
      return compaction && server.cancelProgress(compaction.compactionId);
    case "refreshContext":
      return session.refresh();
    case "openFile":
      return openFile(cwd, message.path, message.line);
    case "copy":
      return env.clipboard.writeText(message.text);
    default:
      return message satisfies never;
  }
}
