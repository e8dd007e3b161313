"""Puts the model's own questions to the user as a form, and reads the answers from it."""

from collections.abc import Mapping, Sequence
from typing import Any

from acp import schema

from zagent_lsp.api.events import ChoiceQuestion
from zagent_lsp.api.questions import decision_for
from zagent_lsp.api.transcript import ChoiceAnswer, QuestionItem
from zagent_lsp.frontends.acp.client import Client, unless_refused
from zagent_lsp.ports.access import Answer


async def ask_by_form(client: Client, session_id: str, item: QuestionItem) -> Answer:
    """A form that is declined, or left empty, skips the questions."""
    questions = item.questions
    form = schema.ElicitationFormSessionMode(
        session_id=session_id, tool_call_id=item.tool_call_id, requested_schema=_form_of(questions)
    )
    message = questions[0].question if len(questions) == 1 else item.title
    response = await unless_refused(client.connection.create_elicitation(message, form))
    if not isinstance(response, schema.AcceptElicitationResponse):
        return Answer("deny")
    filled = response.content or {}
    answers = tuple(_answer_to(question, number, filled) for number, question in enumerate(questions, 1))
    return Answer(decision_for(answers), answers=answers)


def _form_of(questions: Sequence[ChoiceQuestion]) -> schema.ElicitationSchema:
    """Each question has a field for its options, and one for the user's own words. None is required."""
    fields: dict[str, Any] = {}
    for number, question in enumerate(questions, 1):
        options = [
            schema.EnumOption(
                const=option.label,
                title=option.label,
                description="\n\n".join(filter(None, [option.description, option.preview])) or None,
            )
            for option in question.options
        ]
        if options and question.multi_select:
            items = schema.TitledMultiSelectItems(any_of=options)
            fields[f"choice{number}"] = schema.ElicitationMultiSelectPropertySchema(
                title=question.question, items=items
            )
        elif options:
            fields[f"choice{number}"] = schema.ElicitationStringPropertySchema(title=question.question, one_of=options)
        title = "Or in your own words" if options else question.question
        fields[f"text{number}"] = schema.ElicitationStringPropertySchema(title=title)
    return schema.ElicitationSchema(type="object", properties=fields)


def _answer_to(question: ChoiceQuestion, number: int, filled: Mapping[str, object]) -> ChoiceAnswer:
    """A choice that is none of the options counts as the user's own words."""
    chosen, labels = filled.get(f"choice{number}"), [option.label for option in question.options]
    values = chosen if isinstance(chosen, list) else [chosen]
    selected = tuple(labels.index(value) for value in values if value in labels)
    words = [*(value for value in values if value not in labels), filled.get(f"text{number}")]
    return ChoiceAnswer(selected, "; ".join(filter(None, (str(word or "").strip() for word in words))))
