// The card of a question. It never takes the focus, so a key meant for the prompt cannot answer it.
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { QuestionItem, QuestionOption } from "../shared/protocol";
import { hasAnswer, type Reply } from "../shared/reply";
import { escapeInvisible } from "../shared/text";
import { Choices } from "./choices";
import { Button, Fold, Icon, onFirstClick } from "./controls";
import { Edits } from "./edits";
import { post, useMessages } from "./host";
import { SubjectBlock } from "./tool";

const ICONS: Partial<Record<QuestionItem["questionKind"], string>> = { choice: "question", plan: "checklist" };

/** The card is the last thing in the log, so it can only be below what is shown. */
function isScrolledIntoView(card: HTMLElement): boolean {
  const bottom = (element: Element) => Math.floor(element.getBoundingClientRect().bottom);
  return bottom(card) <= bottom(card.closest(".log") ?? card) + 1;
}

/** The extension keeps the reply, so that it outlasts the card and goes with an answer given elsewhere. */
function useReply(questionId: string): [Reply, (change: Reply) => void] {
  const [reply, setReply] = useState<Reply>({});
  useMessages((message) => message.type === "reply" && message.questionId === questionId && setReply(message.reply));
  useLayoutEffect(() => post({ type: "loadReply", questionId }), []);
  const edit = (change: Reply) => {
    setReply((present) => ({ ...present, ...change }));
    post({ type: "editReply", questionId, change });
  };
  return [reply, edit];
}

export function Question({ question }: { question: QuestionItem }) {
  const { id: questionId, questionKind, title, text, risk, options, subject, diffs = [], rules = [] } = question;
  const card = useRef<HTMLElement>(null);
  const [reply, edit] = useReply(questionId);
  const isChoice = questionKind === "choice";
  const canChoose = (option: QuestionOption) => !isChoice || option.decision === "deny" || hasAnswer(reply);
  const choose = (option: QuestionOption | undefined) => {
    if (!option || !canChoose(option)) return;
    post({ type: "answer", questionId, optionId: option.id });
    if (document.hasFocus()) document.querySelector("textarea")?.focus();
  };
  useMessages((message) => {
    if (message.type !== "allowIfVisible" || message.questionId !== questionId || !card.current) return;
    if (isChoice && !hasAnswer(reply)) card.current.querySelector("input")?.focus();
    else if (!isScrolledIntoView(card.current)) card.current.scrollIntoView({ block: "end" });
    else choose(options.find((option) => option.decision === message.decision));
  });
  return (
    <section ref={card} class={`question ${risk}`} aria-label={`Question: ${title}`}>
      <header class="line wrapping">
        <Icon name={ICONS[questionKind] ?? "shield"} />
        <strong class="grow">{escapeInvisible(title)}</strong>
        {!ICONS[questionKind] && <span class="risk">{risk} risk</span>}
      </header>
      {text && (
        <p class="muted plain">
          {escapeInvisible(text)
            .split(/`([^`]+)`/)
            .map((part, index) => (index % 2 ? <code key={index}>{part}</code> : part))}
        </p>
      )}
      {subject && <SubjectBlock subject={{ ...subject, text: reply.plan ?? subject.text }} />}
      {questionKind === "plan" && <EditPlan questionId={questionId} isEdited={reply.plan !== undefined} />}
      {diffs.length > 0 && (
        <Edits question={question} exclude={reply.exclude ?? []} onChange={(exclude) => edit({ exclude })} />
      )}
      {isChoice && (
        <Choices
          question={question}
          answers={reply.answers ?? []}
          onChange={(answers) => edit({ answers })}
          onDone={() => choose(options[0])}
        />
      )}
      {(isChoice ? reply.feedback !== undefined : question.takesFeedback) && (
        <input
          type="text"
          aria-label="Feedback"
          placeholder={`${options.at(-1)?.label} with feedback…`}
          value={reply.feedback ?? ""}
          onInput={(event) => edit({ feedback: event.currentTarget.value })}
          onKeyDown={(event) => {
            const hasText = event.currentTarget.value.trim() !== "";
            if (event.key === "Enter" && !event.isComposing && hasText) choose(options.at(-1));
          }}
        />
      )}
      <div class="buttons">
        {options.map((option, index) => (
          <Button
            key={option.id}
            primary={index === 0}
            title={option.description}
            disabled={!canChoose(option)}
            // The second click of a double click would answer the next question, unread.
            onClick={onFirstClick(() => choose(option))}
          >
            {option.label}
          </Button>
        ))}
      </div>
      {rules.length > 0 && <Rules rules={rules} repeatsFiles={diffs.length > 1} />}
    </section>
  );
}

function Rules({ rules, repeatsFiles }: { rules: string[]; repeatsFiles: boolean }) {
  const code = <code class="plain">{escapeInvisible(rules.join(", "))}</code>;
  return repeatsFiles && rules.length > 1 ? (
    <Fold class="muted small" summary={`${rules.length} rules for later calls`}>
      {() => code}
    </Fold>
  ) : (
    <p class="muted small">The rule for later calls: {code}</p>
  );
}

function EditPlan({ questionId, isEdited }: { questionId: string; isEdited: boolean }) {
  useLayoutEffect(() => {
    // Otherwise the user may be typing in the file that the plan would cover.
    if (document.hasFocus()) post({ type: "openQuestion", questionId, preserveFocus: true });
  }, []);
  return (
    <div class="line wrapping">
      <button type="button" class="quiet" onClick={() => post({ type: "openQuestion", questionId })}>
        <Icon name="edit" /> Edit the plan
      </button>
      {isEdited && <span class="muted">With your edits</span>}
    </div>
  );
}
