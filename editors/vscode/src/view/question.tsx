// The card of a permission request. It never takes the focus, so a key meant for the prompt cannot answer it.
import { useRef, useState } from "preact/hooks";
import type { Answer, PermissionRequested } from "../shared/protocol";
import { escapeInvisible } from "../shared/text";
import { Diff } from "./code";
import { Button, Icon } from "./controls";
import { post, useMessages } from "./host";
import { Input } from "./tool";

const WORDS = {
  Trust: { allow: "Trust", always: "", deny: "Don't trust" },
  Save: { allow: "Save", always: "Always save", deny: "Run without saving" },
  ExitPlanMode: { allow: "Approve", always: "Approve and accept edits", deny: "Keep planning" },
};
const TOOL_WORDS = { allow: "Allow", always: "Always", deny: "Deny" };

/** The card is the last thing in the log, so it can only be below what is shown. */
function isScrolledIntoView(card: HTMLElement): boolean {
  const bottom = (element: Element) => Math.floor(element.getBoundingClientRect().bottom);
  return bottom(card) <= bottom(card.closest(".log") ?? card) + 1;
}

export function Question({ request }: { request: PermissionRequested }) {
  const { requestId, toolName, title, reason, riskLevel, input, diff, suggestedRule, agentName } = request;
  const [feedback, setFeedback] = useState("");
  const isTool = !Object.hasOwn(WORDS, toolName);
  const words = isTool ? TOOL_WORDS : WORDS[toolName as keyof typeof WORDS];
  const aboutCall = isTool || toolName === "ExitPlanMode";
  const card = useRef<HTMLElement>(null);
  useMessages((message) => {
    if (message.type !== "allowIfVisible" || message.requestId !== requestId || !card.current) return;
    if (isScrolledIntoView(card.current)) post({ type: "answer", requestId, answer: { decision: "allow" } });
    else card.current.scrollIntoView({ block: "end" });
  });
  const answer = (decision: Answer["decision"]) => (event: UIEvent) => {
    // The second click of a double click would answer the next request, unread.
    if (event.detail > 1) return;
    post({ type: "answer", requestId, answer: { decision, feedback: feedback.trim() || undefined } });
    document.querySelector("textarea")?.focus();
  };
  return (
    <section ref={card} class={`question ${riskLevel}`} aria-label={`Permission: ${title || toolName}`}>
      <header class="line wrapping">
        <Icon name="shield" />
        <strong class="grow">{toolName === "Bash" ? "Run a command" : escapeInvisible(title || toolName)}</strong>
        <span class="risk">{riskLevel} risk</span>
      </header>
      <p class="muted plain" hidden={toolName === "ExitPlanMode"}>
        {agentName && `The subagent ${agentName} asks. `}
        {escapeInvisible(reason)
          .split(/`([^`]+)`/)
          .map((part, index) => (index % 2 ? <code key={index}>{part}</code> : part))}
      </p>
      {diff ? <Diff diff={diff} /> : aboutCall && <Input name={toolName} input={input} />}
      {diff && (
        <button type="button" class="quiet" onClick={() => post({ type: "showProposal", requestId })}>
          <Icon name="diff" /> Open diff
        </button>
      )}
      {aboutCall && (
        <input
          type="text"
          aria-label="Feedback"
          placeholder="Deny with feedback…"
          value={feedback}
          onInput={(event) => setFeedback(event.currentTarget.value)}
          onKeyDown={(event) => event.key === "Enter" && !event.isComposing && feedback.trim() && answer("deny")(event)}
        />
      )}
      <div class="buttons">
        <Button primary onClick={answer("allow")}>
          {words.allow}
        </Button>
        {isTool && suggestedRule && (
          <Button title="Allow such calls until this chat is closed" onClick={answer("allowSession")}>
            This chat
          </Button>
        )}
        {suggestedRule && words.always && <Button onClick={answer("allowAlways")}>{words.always}</Button>}
        <Button onClick={answer("deny")}>{words.deny}</Button>
      </div>
      {isTool && suggestedRule && (
        <p class="muted small plain">
          The rule for “This chat” and “Always”: <code>{escapeInvisible(suggestedRule).replaceAll("\n", ", ")}</code>
        </p>
      )}
    </section>
  );
}
