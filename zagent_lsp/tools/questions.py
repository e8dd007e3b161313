"""AskUserQuestion, with the arguments of Claude Code's tool of that name."""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain, repeat
from typing import Annotated, Any, ClassVar

from msgspec import field

from zagent_lsp.api.events import ChoiceOption, ChoiceQuestion
from zagent_lsp.api.questions import ASK_TOOL, describe_choice
from zagent_lsp.api.transcript import ChoiceAnswer
from zagent_lsp.ports.access import Answer, ApprovalRequest, Unanswered
from zagent_lsp.ports.extension import Extension
from zagent_lsp.ports.session import SessionHandle
from zagent_lsp.ports.tool import (
    UNLISTED,
    Action,
    Arguments,
    CallContext,
    Tool,
    ToolError,
    ToolResult,
    Traits,
    TypedTool,
)

DESCRIPTION = "Ask the user 1-4 questions, when only they can decide. They can always type their own answer."
MAX_QUESTIONS, MAX_OPTIONS = 4, 8
MAX_CHARACTERS = 20_000
TITLE_CHARACTERS = 100
SKIPPED = "The user skipped this. Go on with your own judgement, and say what you assumed."


class Option(Arguments):
    label: str
    description: str = ""
    preview: Annotated[str, UNLISTED] = ""
    markdown: Annotated[str, UNLISTED] = ""
    """The older name of `preview`."""


class Question(Arguments):
    question: str
    header: str = ""
    options: list[Option] = field(default_factory=list)
    multi_select: bool = field(default=False, name="multiSelect")
    id: Annotated[str | int, UNLISTED] = ""
    """Codex numbers its questions. Here the answers repeat them instead."""

    aliases: ClassVar = {"multi_select": "multiSelect", "multiple": "multiSelect"}


class AskUserQuestion(Arguments):
    questions: list[Question]
    metadata: Annotated[Any, UNLISTED] = None
    """Claude Code's tag for its own analytics."""


class _AskTool(TypedTool[AskUserQuestion]):
    """Takes an option that is only a label too, as smaller models write it."""

    def plan(self, arguments: Mapping[str, Any], context: CallContext) -> Action:
        if isinstance(questions := arguments.get("questions"), list):
            arguments = {**arguments, "questions": list(map(_with_full_options, questions))}
        return super().plan(arguments, context)


def _with_full_options(question: Any) -> Any:
    if not (isinstance(question, dict) and isinstance(options := question.get("options"), list)):
        return question
    return {**question, "options": [{"label": option} if isinstance(option, str) else option for option in options]}


class UserQuestions(Extension):
    """Offers AskUserQuestion where somebody can answer. A subagent puts its doubts to its parent instead."""

    def __init__(self, can_answer: Callable[[], bool]) -> None:
        self._can_answer = can_answer
        self._tool = _AskTool(ASK_TOOL, DESCRIPTION, AskUserQuestion, _plan)

    def tools(self, session: SessionHandle) -> Sequence[Tool]:
        return (self._tool,) if not session.depth and self._can_answer() else ()


def _plan(arguments: AskUserQuestion, context: CallContext) -> Action:
    if not 0 < len(arguments.questions) <= MAX_QUESTIONS:
        raise ToolError(f"Ask between 1 and {MAX_QUESTIONS} questions at a time.")
    questions = tuple(map(_checked, arguments.questions))
    if len(repr(questions)) > MAX_CHARACTERS:
        raise ToolError(f"The questions have over {MAX_CHARACTERS:,} characters. Give the background in your reply.")
    first = _one_line(questions[0].question)
    title = f"Ask: {first[:TITLE_CHARACTERS]}{'…' if len(first) > TITLE_CHARACTERS else ''}"
    if len(questions) > 1:
        title += f" (and {len(questions) - 1} more)"

    async def run() -> ToolResult:
        answer = await context.ask(ApprovalRequest(ASK_TOOL, title, "", {}, "low", questions=questions))
        if isinstance(answer, Unanswered):
            raise ToolError(f"There is no answer: {answer.feedback}")
        return ToolResult(_report(questions, answer))

    # It runs alone, so that the calls after it in the reply wait for the answer.
    return Action(title, run, Traits(read_only=True, side_effect_scope="none"))


def _checked(given: Question) -> ChoiceQuestion:
    labels = [_one_line(option.label) for option in given.options]
    if not given.question.strip():
        raise ToolError("A `question` is empty. Write it out in full.")
    if len(labels) > MAX_OPTIONS:
        raise ToolError(f"A question has at most {MAX_OPTIONS} options. Give the likeliest; the user can type another.")
    if not all(labels) or len(set(labels)) < len(labels):
        raise ToolError("Each option of a question needs a `label` of its own.")
    options = tuple(
        ChoiceOption(label, _one_line(option.description), option.preview or option.markdown)
        for label, option in zip(labels, given.options, strict=True)
    )
    return ChoiceQuestion(given.question.strip(), _one_line(given.header), options, given.multi_select)


def _report(questions: Sequence[ChoiceQuestion], answer: Answer) -> str:
    """The user reads it too, since it is what stays in the chat."""
    answers = chain(answer.answers, repeat(ChoiceAnswer()))
    said = list(map(describe_choice, questions, answers))
    parts: list[str] = []
    if any(said):
        parts += (f"{asked.question}\n→ {text or '(no answer)'}" for asked, text in zip(questions, said, strict=True))
    if answer.feedback:
        parts.append(f"The user said: {answer.feedback}")
    return "\n\n".join(parts) or SKIPPED


def _one_line(text: str) -> str:
    return " ".join(text.split())
