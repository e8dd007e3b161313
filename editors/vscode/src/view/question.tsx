// The card of a question. It never takes the focus, so a key meant for the prompt cannot answer it.
import { Fragment } from "preact";
import { useRef } from "preact/hooks";
import type { QuestionItem, QuestionOption } from "../shared/protocol";
import { escapeInvisible } from "../shared/text";
import { Diff } from "./code";
import { Button, Icon } from "./controls";
import { post, useMessages } from "./host";
import { SubjectBlock } from "./tool";

/** The card is the last thing in the log, so it can only be below what is shown. */
function isScrolledIntoView(card: HTMLElement): boolean {
  const bottom = (element: Element) => Math.floor(element.getBoundingClientRect().bottom);
  return bottom(card) <= bottom(card.closest(".log") ?? card) + 1;
}

export function Question({ question }: { question: QuestionItem }) {
  const { id: questionId, title, text, risk, options, subject, diffs = [], rules = [] } = question;
  const card = useRef<HTMLElement>(null);
  useMessages((message) => {
    if (message.type !== "allowIfVisible" || message.questionId !== questionId || !card.current) return;
    const allow = options.find((option) => option.decision === "allow");
    if (!isScrolledIntoView(card.current)) card.current.scrollIntoView({ block: "end" });
    else if (allow) post({ type: "answer", questionId, optionId: allow.id });
  });
  const choose = (option: QuestionOption | undefined, event: UIEvent) => {
    // The second click of a double click would answer the next question, unread.
    if (!option || event.detail > 1) return;
    post({ type: "answer", questionId, optionId: option.id });
    document.querySelector("textarea")?.focus();
  };
  return (
    <section ref={card} class={`question ${risk}`} aria-label={`Question: ${title}`}>
      <header class="line wrapping">
        <Icon name="shield" />
        <strong class="grow">{escapeInvisible(title)}</strong>
        <span class="risk">{risk} risk</span>
      </header>
      {text && (
        <p class="muted plain">
          {escapeInvisible(text)
            .split(/`([^`]+)`/)
            .map((part, index) => (index % 2 ? <code key={index}>{part}</code> : part))}
        </p>
      )}
      {subject && <SubjectBlock subject={subject} />}
      {diffs.map((diff, index) => (
        <Fragment key={index}>
          <Diff diff={diff} showsName={diffs.length > 1} />
          <button
            type="button"
            class="quiet"
            onClick={() => post({ type: "showProposal", questionId, path: diff.path })}
          >
            <Icon name="diff" /> Open diff
          </button>
        </Fragment>
      ))}
      {question.takesFeedback && (
        <input
          type="text"
          aria-label="Feedback"
          placeholder={`${options.at(-1)?.label} with feedback…`}
          onInput={(event) => post({ type: "editFeedback", questionId, text: event.currentTarget.value })}
          onKeyDown={(event) => {
            const hasText = event.currentTarget.value.trim() !== "";
            if (event.key === "Enter" && !event.isComposing && hasText) choose(options.at(-1), event);
          }}
        />
      )}
      <div class="buttons">
        {options.map((option, index) => (
          <Button
            key={option.id}
            primary={index === 0}
            title={option.description}
            onClick={(event) => choose(option, event)}
          >
            {option.label}
          </Button>
        ))}
      </div>
      {rules.length > 0 && (
        <p class="muted small plain">
          The rule for later calls: <code>{escapeInvisible(rules.join(", "))}</code>
        </p>
      )}
    </section>
  );
}
