"""Memory."""

import json

import pytest

from tests.support.model_server import Step, call, fail, say, until
from zagent_lsp.memory.consolidation import accepted
from zagent_lsp.memory.folder import blocks
from zagent_lsp.memory.requests import requested


def folder(agent, scope="project"):
    return agent.services.project(agent.scratch.root).memory[scope].path


def stored(agent, scope="project"):
    return "".join(file.read_text(encoding="utf-8") for file in folder(agent, scope).glob("*.md"))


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
        ("Fix the test, and remember that CI has no network", "CI has no network"),
        ("From now on, remember to always use tabs", "to always use tabs"),
        ("Remember that the board is at http://wiki/?page=4", "the board is at http://wiki/?page=4"),
        ("好的，你要记住端口是 80", "端口是 80"),
        ("Remember that bug in cart.py?", None),
        ("I remember that it worked", None),
        ("Why does it fail: login(user, remember: true)", None),
        ("登录页有问题，记住密码功能不好使", None),
        ("Remember this for later: the cat is Bo", "the cat is Bo"),
        ("Please remember the deploy key is in the vault", "the deploy key is in the vault"),
        ("Remember the tests when you finish", None),
        ("Do you remember that bug?", None),
        ("Remember that bug from Monday? Fix it.", None),
        ("Remember to run the tests", None),
        ("```\nremember that x\n```", None),
        ("你记住了吗", None),
    ],
)
def test_what_counts_as_a_request(prompt, fact):
    assert requested(prompt) == ([(fact, "project")] if fact else [])


def test_each_request_of_a_prompt_counts_with_its_own_scope():
    prompt = "Remember that A holds. Also remember: B\r\n\r\nFix it.\r\n\r\nFor all projects, remember that I like C"
    assert requested(prompt) == [("A holds.", "project"), ("B", "project"), ("I like C", "user")]


@pytest.mark.parametrize(
    ("text", "memories"),
    [
        ("# Title\n-\u00a0one\n-\ttwo\n• three", ["one", "two", "three"]),
        ("  - one\n    - nested\n  - two", ["one - nested", "two"]),
        ("#12 is flaky\nat night\n## Next\n1. two", ["#12 is flaky at night", "two"]),
    ],
)
def test_memories_as_people_write_them(text, memories):
    assert [block.text for block in blocks(text)] == memories


@pytest.mark.parametrize("filler", [" ".join(f"word{n}" for n in range(900)), "".join(map(chr, range(0x5000, 0x5100)))])
async def test_the_end_of_a_long_prompt_recalls_too(agent, model, scratch, filler):
    await agent.start()
    scratch.write(folder(agent) / "notes.md", "- Staging is in Oslo\n- 数据库端口是 5544")
    await agent.run(f"{filler} Where is staging, 数据库端口是多少？")
    assert "Oslo" in model.last.text and "5544" in model.last.text


async def test_forgetting_finds_the_scope_and_passes_over_an_unreadable_file(agent, scratch):
    await agent.run("/remember --user I like tabs")
    scratch.write(folder(agent, "user") / "A.md", b"\0\1\2")
    assert not (await agent.use("Memory", action="forget", text="tabs")).is_error
    assert len(agent.asked) == 1 and "tabs" not in stored(agent, "user")


def test_a_proposal_cannot_drop_a_fact_that_only_looks_like_another():
    ports = ["Service alpha listens on port 8001", "Service beta listens on port 8002"]
    assert not accepted(ports, json.dumps({"superseded": [{"old": 1, "by": 2}]}))
    long = "".join(map(chr, range(0x5000, 0x5040)))
    assert not accepted([f"{long}端口是八十", long], json.dumps({"merge": [{"ids": [1, 2], "text": long}]}))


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


async def test_a_consolidation_that_a_subagent_made_due_outlives_it(agent, model, scratch):
    await agent.start()
    scratch.write(folder(agent) / "MEMORY.md", "".join(f"- fact {number}\n" for number in range(9)))
    model.script(call("Memory", action="save", text="the tenth"), purpose="subagent")
    await agent.use("Agent", description="d", prompt="p")
    await until(lambda: "consolidation revised" in remarks(agent))


@pytest.mark.parametrize("off", ["use", "write"])
async def test_use_and_write_work_apart_and_skips_are_logged(agent, model, scratch, off):
    await agent.run("/remember the old fact")
    scratch.configure(f"[memory]\n{off} = false")
    await agent.start(mode="default")
    await agent.run("remember that the new fact")
    assert ("old fact" in model.last.text, "new fact" in stored(agent)) == (off != "use", off != "write")
    assert f"memory.{off} is off" in remarks(agent)
