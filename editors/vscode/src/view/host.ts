// The webview's link to the extension: messages both ways, and storage for the draft.
import { useLayoutEffect } from "preact/hooks";
import type { Attachment, FromView, ToView, VIEW_COMMANDS } from "../shared/messages";

export interface Draft {
  text: string;
  attachments: Attachment[];
}

interface Api {
  postMessage(message: FromView): void;
  getState(): Draft | undefined;
  setState(draft: Draft): void;
}

declare function acquireVsCodeApi(): Api;

let acquired: Api | undefined;

/** VS Code hands it out only once. */
export function api(): Api {
  acquired ??= acquireVsCodeApi();
  return acquired;
}

export const post = (message: FromView): void => api().postMessage(message);
export const run = (name: keyof typeof VIEW_COMMANDS) => (): void => post({ type: "command", name });

/** The listener of the first render stays, so it may use only setters and refs. */
export function useMessages(listener: (message: ToView) => void): void {
  useLayoutEffect(() => {
    const onMessage = (event: MessageEvent<ToView>) => listener(event.data);
    window.addEventListener("message", onMessage);
    return () => window.removeEventListener("message", onMessage);
  }, []);
}
