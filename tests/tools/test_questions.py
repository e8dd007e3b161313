"""AskUserQuestion, and the plan that the user edits."""

import pytest

from tests.support.chat_view import ChatView
from tests.support.model_server import call, calls, until
from zagent_lsp.api.events import ChoiceOption, ChoiceQuestion
from zagent_lsp.api.questions import parse_choice
from zagent_lsp.api.transcript import ChoiceAnswer
from zagent_lsp.ports.access import Answer, QuestionSupport

STORE = {
    "question": "Which store?",
    "header": "Store",
    "multiSelect": False,
    "options": [{"label": "SQLite", "description": "One file"}, {"label": "Postgres", "description": "A server"}],
}
EXTRAS = {"question": "Which extras?", "multiSelect": True, "options": ["Cache", "Logs", "Metrics"]}
ASK = call("AskUserQuestion", questions=[STORE, EXTRAS, {"question": "What name?"}])


@pytest.fixture(autouse=True)
def can_answer(agent):
    agent.support = QuestionSupport(batches=True, choices=True)


async def test_the_answers_reach_the_model_and_stay_in_the_transcript(agent, model):
    view = await ChatView.of(await agent.start(mode="plan"))
    agent.answer = None
    model.script(ASK)
    turn = await agent.begin("go")
    (question,) = await until(lambda: view.of_kind("question"))
    assert (question["questionKind"], question["title"]) == ("choice", "3 questions")
    assert question["questions"][0] == {key: STORE[key] for key in ("question", "header", "options")}

    agent.session.choose(mode="bypassPermissions")
    agent.answer = Answer("allow", "Be quick", answers=(ChoiceAnswer((1,)), ChoiceAnswer((2, 0), "and docs")))
    await turn.result()

    report = (
        "Which store?\n→ Postgres\n\nWhich extras?\n→ Cache, Metrics; and docs\n\nWhat name?\n→ (no answer)\n\n"
        "The user said: Be quick"
    )
    assert model.last.results == [report]
    (item,) = view.of_kind("tool")
    assert (item["toolKind"], item["title"], item["text"]) == ("ask", "Ask: Which store? (and 2 more)", report)
    await agent.restart()
    assert (await ChatView.of(agent.session)).items == view.items


async def test_a_stopped_question_leaves_a_valid_prefix_and_later_calls_undone(agent, model, scratch):
    agent.answer = None
    await agent.start(mode="acceptEdits")
    model.script(calls(ASK, call("Write", file_path="a.txt", content="x")))
    await agent.begin("go")
    await agent.wait_for("permission_requested")
    await agent.restart()

    assert not (await ChatView.of(agent.session)).of_kind("question") and not (scratch.root / "a.txt").exists()
    agent.answer = "deny"
    assert "skipped" in (await agent.use("AskUserQuestion", questions=[STORE])).output
    first, second = model.sent()[:2]
    assert second.body["tools"] == first.body["tools"] and second.messages[: len(first.messages)] == first.messages


async def test_it_is_offered_only_where_somebody_can_answer(agent, model):
    model.script(call("Agent", description="d", prompt="p"))
    await agent.run()
    assert "AskUserQuestion" in model.last.tools and len(model.sent()[0].raw) < 10_000
    assert "AskUserQuestion" not in model.sent("subagent")[0].tools

    agent.support = QuestionSupport()
    assert "no tool named" in (await agent.use("AskUserQuestion", questions=[STORE])).output
    assert "AskUserQuestion" not in model.last.tools and not agent.asked


async def test_questions_that_cannot_be_shown_are_refused(agent, model):
    faults = {
        "between 1 and 4": [STORE] * 5,
        "is empty": [{"question": " "}],
        "at most 8": [STORE | {"options": list("abcdefghi")}],
        "of its own": [STORE | {"options": ["a", "a"]}],
        "20,000 characters": [{"question": "x" * 30_000}],
        "unknown field `colour`": [STORE | {"colour": "red"}],
    }
    model.script(calls(*(call("AskUserQuestion", questions=questions) for questions in faults.values())))
    await agent.run()
    assert all(fault in result for fault, result in zip(faults, model.last.results, strict=True))
    assert not agent.asked


@pytest.mark.parametrize(
    ("typed", "several", "selected", "text"),
    [
        (" 2 ", False, (1,), ""),
        ("3, 1 1", True, (0, 2), ""),
        ("1 2", False, (), "1 2"),
        ("4", True, (), "4"),
        ("2 would do", True, (), "2 would do"),
        ("", True, (), ""),
    ],
)
def test_a_typed_answer_is_numbers_or_else_words(typed, several, selected, text):
    question = ChoiceQuestion("?", options=tuple(map(ChoiceOption, "abc")), multi_select=several)
    assert parse_choice(question, typed) == ChoiceAnswer(selected, text)


@pytest.mark.parametrize(("decision", "mode"), [("allow", "default"), ("allowAlways", "acceptEdits"), ("deny", "plan")])
async def test_the_model_gets_the_edited_plan_with_any_answer(agent, model, decision, mode):
    await agent.start(mode="plan")
    agent.answer = Answer(decision, "See step 2", plan="\ufeff1. Read\r\n2. Test\r\n")
    output = (await agent.use("ExitPlanMode", plan="1. Read")).output
    assert "See step 2" in output and output.endswith("replaces yours:\n\n1. Read\n2. Test")
    assert agent.session.mode == mode


async def test_an_untouched_plan_is_not_sent_back_and_a_mode_chosen_meanwhile_is_kept(agent, model):
    def answer(_):
        agent.session.choose(mode="acceptEdits")
        return Answer("allow", plan="1. Read\r\n2. Test\r\n")

    await agent.start(mode="plan")
    agent.answer = answer
    assert "edited" not in (await agent.use("ExitPlanMode", plan="1. Read \n2. Test")).output
    assert agent.session.mode == "acceptEdits"
