// The webview's link to the extension: messages both ways.
import { useLayoutEffect, useRef } from "preact/hooks";
import { type Draft, EMPTY_DRAFT } from "../shared/draft";
import type { FromView, ToView, VIEW_COMMANDS } from "../shared/messages";
import type { AttachmentParams } from "../shared/protocol";

interface Api {
  postMessage(message: FromView): void;
  getState(): { text: string; attachments: { label: string; params: AttachmentParams }[] } | undefined;
  setState(state: undefined): void;
}

declare function acquireVsCodeApi(): Api;

let acquired: Api | undefined;

/** VS Code hands it out only once. */
function api(): Api {
  acquired ??= acquireVsCodeApi();
  return acquired;
}

export const post = (message: FromView): void => api().postMessage(message);
export const run = (name: keyof typeof VIEW_COMMANDS) => (): void => post({ type: "command", name });

/** Release 0.1 kept the draft in the webview's own state. */
export function takeLegacyDraft(): Draft {
  const stored = api().getState();
  if (!stored) return EMPTY_DRAFT;
  api().setState(undefined);
  const { text, attachments } = stored;
  return { text, attachments: attachments.map(({ label, params }) => ({ ...params, kind: "file", name: label })) };
}

export function useMessages(listener: (message: ToView) => void): void {
  const latest = useRef(listener);
  latest.current = listener;
  useLayoutEffect(() => {
    const onMessage = (event: MessageEvent<ToView>) => latest.current(event.data);
    window.addEventListener("message", onMessage);
    return () => window.removeEventListener("message", onMessage);
  }, []);
}
