// The prompt box: the draft, its attachments, completion, and the controls under it.
import type { RefObject } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { EMPTY_DRAFT, isEmpty, isShellCommand, merged } from "../shared/draft";
import type { Suggestion } from "../shared/messages";
import type { PromptAttachment } from "../shared/protocol";
import { modelOf, type State, waitingChoice } from "../shared/state";
import { MODES, messageOf } from "../shared/text";
import { Chips, Icon, IconButton } from "./controls";
import { complete, imageAttachment, wordAt } from "./draft";
import { post, run, takeLegacyDraft, useMessages } from "./host";
import { Meter } from "./meter";
import { Notice } from "./row";

const stop = () => post({ type: "stop" });

export function Composer({ state }: { state: State }) {
  const { running } = state.status;
  const box = useRef<HTMLTextAreaElement>(null);
  const [draft, setDraft] = useState(takeLegacyDraft);
  const [problem, setProblem] = useState("");
  const [word, setWord] = useState("");
  const [offered, setOffered] = useState({ word: "", suggestions: [] as Suggestion[] });
  const [selected, select] = useState(0);
  const recalled = useRef(0);
  // The last list stays up while the next is on its way, so that it does not flicker.
  const suggestions = word && offered.word[0] === word[0] ? offered.suggestions : [];

  useMessages((message) => {
    if (message.type === "addToDraft") setDraft((present) => merged(present, message.draft));
    if (message.type === "clearDraft") {
      setDraft(EMPTY_DRAFT);
      setProblem("");
    }
    if (message.type === "focus") box.current?.focus();
    if (message.type === "suggestions" && message.word === currentWord(box.current)) {
      setOffered(message);
      select(0);
    }
  });
  // The extension stores the draft. Text and attachments go apart, so that typing does not send an image again.
  useOnChange(draft.text, (text) => post({ type: "editDraft", change: { text } }));
  useOnChange(draft.attachments, (attachments) => post({ type: "editDraft", change: { attachments } }));
  useLayoutEffect(() => {
    // A click on the view's icon gives the focus to the page, and to nothing in it.
    const takeFocus = () =>
      document.activeElement === document.body && !getSelection()?.toString() && box.current?.focus();
    window.addEventListener("focus", takeFocus);
    return () => window.removeEventListener("focus", takeFocus);
  }, []);
  useLayoutEffect(() => {
    if (word) post({ type: "suggest", word });
    else setOffered({ word, suggestions: [] });
  }, [word]);

  const write = (text: string, caret = text.length) => {
    if (box.current) box.current.value = text;
    box.current?.setSelectionRange(caret, caret);
    setDraft((present) => ({ ...present, text }));
  };
  const accept = (choice: Suggestion) => {
    const { text, caret } = complete(draft.text, box.current?.selectionStart ?? 0, choice.text);
    write(text, caret);
    setWord(wordAt(text, caret));
  };
  const hasContent = !isEmpty(draft);
  const send = (interrupt: boolean) => {
    if (!hasContent) return;
    post({ type: "send", draft, interrupt });
    setDraft(EMPTY_DRAFT);
    setWord("");
    setProblem("");
    recalled.current = 0;
    box.current?.focus();
  };
  /** Only while the box is empty or holds a recalled prompt, so that no typed text is lost. */
  const recall = (step: number): boolean => {
    const earlier = ["", ...state.items.flatMap((item) => (item.kind === "prompt" ? item.text : [])).reverse()];
    if (!draft.text) recalled.current = 0;
    const next = earlier[recalled.current + step];
    if (next === undefined || draft.text !== earlier[recalled.current]) return false;
    recalled.current += step;
    write(next);
    return true;
  };

  /** Whether the key was taken. */
  const press = ({ key, shiftKey, ctrlKey, metaKey }: KeyboardEvent): boolean => {
    const step = key === "ArrowDown" ? 1 : key === "ArrowUp" ? -1 : 0;
    const choice = suggestions[selected];
    if (shiftKey) return false;
    if (choice && step) select((selected + step + suggestions.length) % suggestions.length);
    else if (choice && (key === "Tab" || (key === "Enter" && choice.text !== word && offered.word === word)))
      accept(choice);
    else if (choice && key === "Escape") setWord("");
    else if (key === "Enter") send(ctrlKey || metaKey);
    else if (key === "Escape" && running) stop();
    else return step !== 0 && recall(-step);
    return true;
  };
  const addImages = (event: Event, transfer: DataTransfer | null) => {
    // Office programs put a picture of the text beside the text.
    if (!transfer?.files.length || (event.type === "paste" && transfer.types.includes("text/rtf"))) return;
    event.preventDefault();
    setProblem("");
    for (const file of transfer.files) {
      imageAttachment(file).then(
        (image) => setDraft((present) => merged(present, { text: "", attachments: [image] })),
        (error) => setProblem(messageOf(error)),
      );
    }
  };
  const detach = (removed: PromptAttachment) =>
    setDraft({ ...draft, attachments: draft.attachments.filter((attachment) => attachment !== removed) });

  return (
    <div class={isShellCommand(draft.text) ? "composer shell" : "composer"}>
      {suggestions.length > 0 && <Suggestions suggestions={suggestions} selected={selected} accept={accept} />}
      {problem && <Notice level="error" text={problem} />}
      <Chips attachments={draft.attachments} onRemove={detach} />
      <textarea
        ref={box}
        rows={1}
        aria-label="Prompt"
        aria-autocomplete="list"
        aria-controls="suggestions"
        aria-activedescendant={suggestions.length ? `suggestion-${selected}` : undefined}
        placeholder={placeholder(state)}
        value={draft.text}
        onInput={({ currentTarget }) => {
          setDraft((present) => ({ ...present, text: currentTarget.value }));
          setWord(currentWord(currentTarget));
        }}
        onKeyDown={(event) => {
          if (event.isComposing || !press(event)) return;
          event.preventDefault();
          event.stopPropagation();
        }}
        onKeyUp={(event) =>
          word && /^(Arrow(Left|Right)|Home|End)$/.test(event.key) && setWord(currentWord(box.current))
        }
        onClick={() => setWord("")}
        onBlur={() => setWord("")}
        onPaste={(event) => addImages(event, event.clipboardData)}
        onDrop={(event) => addImages(event, event.dataTransfer)}
      />
      {isShellCommand(draft.text) && (
        <p class="hint muted small">Runs in your shell, unasked. The model sees the output with your next prompt.</p>
      )}
      <Controls state={state} box={box} send={hasContent ? () => send(false) : undefined} />
    </div>
  );
}

function placeholder(state: State): string {
  if (waitingChoice(state)) return "Answer in your own words";
  return state.status.running ? "Steer the agent (Esc stops it)" : "Ask, or describe a change";
}

/** Unlike an effect, it does not run for the first value. */
function useOnChange<T>(value: T, listener: (value: T) => void): void {
  const last = useRef(value);
  useLayoutEffect(() => {
    if (last.current !== value) listener(value);
    last.current = value;
  }, [value]);
}

function currentWord(box: HTMLTextAreaElement | null): string {
  return box ? wordAt(box.value, box.selectionStart) : "";
}

function Suggestions(props: { suggestions: Suggestion[]; selected: number; accept: (choice: Suggestion) => void }) {
  const { suggestions, selected, accept } = props;
  useLayoutEffect(() => {
    document.getElementById(`suggestion-${selected}`)?.scrollIntoView({ block: "nearest" });
  }, [selected]);
  return (
    <div class="suggestions" id="suggestions" role="listbox" aria-label="Suggestions">
      {suggestions.map((suggestion, index) => (
        <div
          key={suggestion.text}
          id={`suggestion-${index}`}
          class="line"
          role="option"
          tabIndex={-1}
          aria-selected={index === selected}
          onMouseDown={(event) => {
            event.preventDefault();
            accept(suggestion);
          }}
        >
          <span class="name">{suggestion.text}</span>
          <span class="title muted">{suggestion.detail}</span>
        </div>
      ))}
    </div>
  );
}

function Controls({ state, box, send }: { state: State; box: RefObject<HTMLElement>; send?: () => void }) {
  const { mode, context, compaction, running } = state.status;
  const model = modelOf(state);
  const { label, icon, detail } = MODES[mode];
  const name = model === "" ? "No model" : (model ?? "Model");
  // A picker gives the focus back to where it was, and the user wants to type next.
  const pick = (command: Parameters<typeof run>[0]) => () => {
    box.current?.focus();
    run(command)();
  };
  return (
    <div class="controls">
      <IconButton icon="attach" label="Attach the selection or the open file" onClick={run("attach")} />
      <button
        type="button"
        class={`pick ${mode}`}
        title={detail}
        aria-label={`Mode: ${label}`}
        onClick={pick("pickMode")}
      >
        <Icon name={icon} />
        <span class="word">{label}</span>
      </button>
      <button
        type="button"
        class="pick model"
        title={name}
        aria-label={`Model: ${name}`}
        onClick={pick(model === "" ? "setUpModel" : "pickModel")}
      >
        <span class="title">{name}</span>
        <Icon name="chevron-down" />
      </button>
      <span class="grow" />
      {context && model !== "" && <Meter fill={context} report={state.report} isCompacting={Boolean(compaction)} />}
      {running && <IconButton icon="stop-circle" label="Stop" onClick={stop} />}
      {(send || !running) && (
        <IconButton
          icon="send"
          label={running ? "Queue (Ctrl+Enter interrupts)" : "Send"}
          disabled={!send}
          onClick={() => send?.()}
        />
      )}
    </div>
  );
}
