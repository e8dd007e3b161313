// The model's own questions: for each, its options and a field for other words.
import type { ChoiceAnswer, QuestionItem } from "../shared/protocol";

type Asked = NonNullable<QuestionItem["questions"]>[number];

interface ChoicesProps {
  question: QuestionItem;
  answers: ChoiceAnswer[];
  onChange: (answers: ChoiceAnswer[]) => void;
  /** Enter was pressed in the last question. */
  onDone: () => void;
}

export function Choices({ question: { id, questions = [] }, answers, onChange, onDone }: ChoicesProps) {
  const moveOn = (event: KeyboardEvent & { currentTarget: HTMLElement }) => {
    if (event.key !== "Enter" || event.isComposing) return;
    const next = event.currentTarget.nextElementSibling;
    if (next instanceof HTMLFieldSetElement) next.querySelector("input")?.focus();
    else onDone();
  };
  return (
    <>
      {questions.map((asked, index) => (
        <fieldset key={index} class="choice" onKeyDown={moveOn}>
          <Choice
            name={`${id}-${index}`}
            asked={asked}
            answer={answers[index] ?? {}}
            onChange={(answer) => onChange(questions.map((_, at) => (at === index ? answer : (answers[at] ?? {}))))}
          />
        </fieldset>
      ))}
    </>
  );
}

function Choice(props: { name: string; asked: Asked; answer: ChoiceAnswer; onChange: (answer: ChoiceAnswer) => void }) {
  const { name, asked, answer, onChange } = props;
  const { question, header, multiSelect, options = [] } = asked;
  const { selected = [], text = "" } = answer;
  // A second click takes a choice back, which a radio button does not do by itself.
  const toggle = (index: number) => {
    const others = multiSelect ? selected.filter((other) => other !== index) : [];
    onChange({ text, selected: selected.includes(index) ? others : [...others, index].sort() });
  };
  const onKeyDown = (event: KeyboardEvent, index: number) => {
    const numbered = Number(event.key) - 1;
    if (options[numbered] && !event.ctrlKey && !event.altKey && !event.metaKey) toggle(numbered);
    if (event.key !== "Enter" || selected.length || text.trim()) return;
    // With nothing chosen, Enter chooses before it moves on.
    event.stopPropagation();
    toggle(index);
  };
  return (
    <>
      <legend class="plain">
        {header && <span class="topic">{header}</span>}
        {question}
      </legend>
      {options.map(({ label, description, preview }, index) => (
        <label key={index} class="option">
          <input
            type={multiSelect ? "checkbox" : "radio"}
            name={name}
            checked={selected.includes(index)}
            onClick={() => toggle(index)}
            onKeyDown={(event) => onKeyDown(event, index)}
          />
          <span class="grow">
            <span class="muted">{index + 1}.</span> {label}
            {description && <span class="description muted plain">{description}</span>}
            {preview && <pre class="input">{preview}</pre>}
          </span>
        </label>
      ))}
      <input
        type="text"
        aria-label={`Your own answer to: ${question}`}
        placeholder={options.length ? "Something else, or a note…" : "Your answer"}
        value={text}
        onInput={(event) => onChange({ selected, text: event.currentTarget.value })}
      />
    </>
  );
}
