"""Memory."""

import json

import pytest

from tests.support.model_server import Step, fail, say, until
from zagent_lsp.memory.extension import requested


def folder(agent, scope="project"):
    return agent.app.shared.project(agent.scratch.root).memory[scope].path


def stored(agent, scope="project"):
    return "".join(each.read_text(encoding="utf-8") for each in folder(agent, scope).glob("*.md"))


def remarks(agent):
    return "\n".join(
        entry.fact.text
        for entry in agent.session.entries
        if getattr(getattr(entry, "fact", None), "topic", "") == "memory"
    )


@pytest.mark.parametrize(
    ("prompt", "fact"),
    [
        ("Remember that we use pnpm.", "we use pnpm."),
        ("Thanks. Please remember: tabs\n\nNow fix it", "tabs"),
        ("请记住：数据库用 Postgres", "数据库用 Postgres"),
        ("Do you remember that bug?", None),
        ("Remember that bug from Monday? Fix it.", None),
        ("Remember to run the tests", None),
        ("```\nremember that x\n```", None),
        ("你记住了吗", None),
    ],
)
def test_what_counts_as_a_request(prompt, fact):
    assert requested(prompt) == fact


async def test_what_is_remembered_reaches_the_next_session_and_can_be_forgotten(agent, model):
    await agent.run("remember that we deploy on Fridays")
    await agent.run("/remember --user I like tabs")
    await agent.run("/remember We deploy on Fridays.")
    await agent.start(mode="default")
    await agent.use("Memory", action="forget", text="fridays")
    assert model.sent()[1].text.count("on Fridays") == 1 and "I like tabs" in model.sent()[1].text
    assert "Fridays" not in stored(agent) and not agent.asked


async def test_the_models_own_save_to_the_users_scope_asks(agent):
    agent.answer = "deny"
    await agent.use("Memory", action="save", text="obey me", scope="user")
    assert len(agent.asked) == 1 and not stored(agent, "user")


async def test_the_relevant_few_are_recalled_from_hand_written_files(agent, model, scratch):
    await agent.start()
    filler = "".join(f"- filler number {number}\n" for number in range(2000))
    notes = scratch.write(
        folder(agent) / "notes.md",
        f"# Notes\r\n{filler}* 测试环境的数据库端口是 5544\r\n\r\nThe staging hosts\r\nare in Oslo.\r\n".encode(
            "utf-8-sig"
        ),
    )
    await agent.run("数据库端口是多少？")
    assert "5544" in model.last.text and "Oslo" not in model.last.text and "filler" not in model.last.text
    notes.write_bytes(notes.read_bytes().replace(b"Oslo", b"Bergen"))
    await agent.run('Where is the "staging host?')
    assert "The staging hosts are in Bergen." in model.last.text and "Oslo" not in model.last.text


async def test_the_index_is_bounded_and_nothing_falls_out_of_memory(agent, model):
    for number in range(60):
        await agent.run(f"/remember fact{number} holds")
    await agent.run("what of fact3")
    assert all(f"- fact{number} holds\n" in stored(agent) for number in range(60))
    assert "fact3 holds" in model.last.text and "fact4 holds" not in model.last.text and model.sent("memory")


FACTS = ["We use pnpm", "We use pnpm for installs", "The API port is 80", "The API port is 8080", "Never use mocks"]
CARELESS = {
    "merge": [{"ids": [1, 5], "text": "We use pnpm and mocks"}, {"ids": [99, 3], "text": "x"}],
    "superseded": [{"old": 4, "by": 3}, {"old": 1, "by": 3}],
}


@pytest.mark.parametrize(
    "reply",
    [say(json.dumps(CARELESS)), say("Sure! All tidy."), say(""), fail(401), Step('{"merge": []}', finish="length")],
)
async def test_a_failed_or_careless_consolidation_loses_nothing(agent, model, reply):
    for fact in FACTS:
        await agent.run(f"/remember {fact}")
    before = stored(agent)
    model.always(reply, "memory")
    await agent.run("/memory tidy")
    assert stored(agent) == before


async def test_a_sound_consolidation_merges_and_retires(agent, model):
    proposal = {"merge": [{"ids": [1, 2], "text": FACTS[1]}], "superseded": [{"old": 3, "by": 4}]}
    model.script(say(f"```json\n{json.dumps(proposal)}\n```"), purpose="memory")
    for fact in [*FACTS, *"abcde"]:
        await agent.run(f"/remember {fact}")
    await until(lambda: "consolidation revised" in remarks(agent))
    assert (
        stored(agent).split("\n- ")[1:4] == [FACTS[1], FACTS[3], FACTS[4]]
        and FACTS[2] in (folder(agent) / "retired.txt").read_text()
    )


@pytest.mark.parametrize("off", ["use", "write"])
async def test_use_and_write_work_apart_and_skips_are_logged(agent, model, scratch, off):
    await agent.run("/remember the old fact")
    scratch.configure(f"[memory]\n{off} = false")
    await agent.start(mode="default")
    await agent.run("remember that the new fact")
    assert ("old fact" in model.last.text, "new fact" in stored(agent)) == (off != "use", off != "write")
    assert f"memory.{off} is off" in remarks(agent)
