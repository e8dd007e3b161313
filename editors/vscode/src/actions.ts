// Handlers for the extension's commands and the webview's messages. Errors show in the chat, or as a notification.
import { commands, type Disposable, env, Uri, window } from "vscode";
import type { Panel } from "./chat/panel";
import type { Pickers } from "./chat/pickers";
import type { Questions } from "./chat/questions";
import type { Session } from "./chat/session";
import type { Store } from "./chat/store";
import type { Turns } from "./chat/turns";
import { type Diffs, requestIdOf } from "./editor/diffs";
import { attachment, openFile } from "./editor/locations";
import type { Server } from "./server/server";
import type { ModelSetup } from "./server/setup";
import { type FromView, VIEW_COMMANDS } from "./shared/messages";
import type { Answer, Range } from "./shared/protocol";
import { messageOf, withoutLinks } from "./shared/text";

export interface Services {
  store: Store;
  panel: Panel;
  server: Server;
  session: Session;
  questions: Questions;
  turns: Turns;
  pickers: Pickers;
  setup: ModelSetup;
  diffs: Diffs;
}

export function registerActions(services: Services): Disposable[] {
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
    ...Object.entries(commandTable(services)).map(([name, action]) =>
      commands.registerCommand(`zagent.${name}`, (...args: never[]) => reportingErrors(() => action(...args))),
    ),
  ];
}

/** Menus pass a `Uri`. The server's code actions and lenses pass strings, as the protocol has them. */
function commandTable(services: Services): Record<string, (...args: never[]) => unknown> {
  const { store, panel, server, session, questions, turns, pickers, setup } = services;
  const uriOf = (given: unknown) =>
    given instanceof Uri ? given : given && typeof given === "string" ? Uri.parse(given) : undefined;
  const rangeOf = (given: unknown) =>
    given && typeof given === "object" && "start" in given ? (given as Range) : undefined;

  const answer = async (given: unknown, decision: Answer["decision"]) => {
    const named = given instanceof Uri ? requestIdOf(given) : typeof given === "string" ? given : undefined;
    const [only, another] = store.state.questions;
    if (named && !store.state.questions.some((question) => question.requestId === named)) {
      // It may belong to a chat file.
      return server.execute(decision === "deny" ? "zagent.deny" : "zagent.allow", [named, decision]);
    }
    if (named) return questions.answer(named, { decision });
    if (another || (decision !== "deny" && !panel.isVisible)) return panel.focus();
    // A key allows only what the user can see, and only the view knows what that is.
    if (only && decision !== "deny") panel.post({ type: "allowIfVisible", requestId: only.requestId });
    else if (only) questions.answer(only.requestId, { decision });
  };

  const requireIdle = () => {
    if (store.state.running)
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
      const files = hasFile ? [attachment(store.state.cwd, uriOf(uri), rangeOf(range))] : [];
      const text =
        given ?? (await window.showInputBox({ prompt: withoutLinks(`Ask about ${files[0]?.label ?? "the project"}`) }));
      if (!text?.trim()) return;
      await panel.focus();
      await session.send(text, files);
    },
    attach: async (uri: unknown, more: unknown) => {
      const uris = Array.isArray(more) && more.length ? more.map(uriOf) : [uriOf(uri)];
      const files = uris.map((file) => attachment(store.state.cwd, file, rangeOf(more)));
      store.draft("", files);
      await panel.focus();
    },
    allow: (given: unknown, decision: unknown) =>
      answer(given, decision === "allowAlways" || decision === "allowSession" ? decision : "allow"),
    deny: (given: unknown) => answer(given, "deny"),
    cancel: (given: unknown) => server.execute("zagent.cancel", typeof given === "string" ? [given] : []),
    send: (uri: unknown) => server.execute("zagent.send", [uriOf(uri)?.toString()]),
    compact: (given: unknown) => session.compact(typeof given === "string" ? given : undefined),
    undo: (...args: unknown[]) => (typeof args[0] === "string" ? server.execute("zagent.undo", args) : turns.undo()),
    pickModel: () => pickers.pickModel(),
    pickMode: () => pickers.pickMode(),
    setUpModel: async () => {
      requireIdle();
      const model = await setup.run();
      if (model) await session.configure({ model });
      await panel.focus();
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

async function handleViewMessage(services: Services, message: FromView): Promise<unknown> {
  const { store, panel, server, session, questions, turns, pickers, diffs } = services;
  switch (message.type) {
    case "ready":
      return server.start();
    case "command":
      return commands.executeCommand(VIEW_COMMANDS[message.name]);
    case "send":
      return session.send(message.text, message.attachments, message.interrupt);
    case "stop":
      return server.request("zagent/turn/cancel", await session.ref());
    case "withdraw":
      return session.withdraw(message.pendingInputId);
    case "suggest": {
      const suggestions = await session.suggest(message.word).catch(() => []);
      return panel.post({ type: "suggestions", word: message.word, suggestions });
    }
    case "answer":
      return questions.answer(message.requestId, message.answer);
    case "showProposal": {
      const request = store.state.questions.find((question) => question.requestId === message.requestId);
      return request && diffs.showProposal(request, store.state.cwd);
    }
    case "showChanges":
      return turns.show(message.turnId, message.path);
    case "countChanges":
      return turns.count(message.turnId).catch((error) => server.log.warn(messageOf(error)));
    case "undo":
      return turns.undo(message.turnId);
    case "rewind":
      return turns.rewind(message.turnId);
    case "fork":
      return (await pickers.confirmLeave()) && turns.fork(message.turnId);
    case "cancelCompaction":
      return store.state.compaction && server.cancelProgress(store.state.compaction.id);
    case "refreshContext":
      return session.refresh();
    case "openFile":
      return openFile(store.state.cwd, message.path, message.line);
    case "copy":
      return env.clipboard.writeText(message.text);
    default:
      return message satisfies never;
  }
}
