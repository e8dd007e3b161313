"""For any mix of agent edits, commands and typing: rejecting all leaves the user's own text, keeping all changes
nothing, and a redo restores the bytes. Every line says who wrote it, which gives the expected text.
"""

import itertools
import random
import shlex
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.model_server import call, calls
from tests.support.trees import state_of
from zagent_lsp.workspace.changes.hunks import follow_agent, without
from zagent_lsp.workspace.changes.user_edits import follow_user

SEEDS = 8

texts = st.lists(st.sampled_from(["", "a", "b", "x = 1", "x = 2", "x = 2 # c"]), max_size=10)


@given(st.lists(texts, min_size=2, max_size=5))
def test_taking_back_every_hunk_undoes_any_edits_of_the_agent(versions):
    pending = []
    for number, (old, new) in enumerate(itertools.pairwise(versions)):
        pending = follow_agent(pending, old, new, f"e{number}", "turn")
    assert without(versions[-1], pending) == versions[0]


@given(texts, texts, texts)
def test_hunks_stay_true_to_the_text_whatever_the_user_does(original, edited, typed):
    pending = follow_agent([], original, edited, "e1", "turn")
    followed = follow_user(pending, edited, typed)
    assert all(hunk.after == tuple(typed[hunk.start : hunk.end]) != hunk.before for hunk in followed)
    assert all(first.end <= second.start for first, second in itertools.pairwise(followed))
    assert len({hunk.id for hunk in followed}) == len(followed)
    assert follow_user(pending, edited, original) == []


class Story:
    """Random changes to a few files, through the tools, the shell and the user's hands."""

    def __init__(self, seed, root):
        self.chance, self.root, self.numbers = random.Random(seed), root, itertools.count()
        self.files = {f"{seed}-{name}": [self.line("start") for _ in range(6)] for name in "ab"}
        self.ends = {name: self.chance.choice(["\n", "\r\n"]) for name in self.files}
        self.users = {name: set(lines) for name, lines in self.files.items()}
        """The lines that are the user's, whether or not the agent has removed them."""
        for name in self.files:
            (root / name).write_bytes(self.text(name).encode())

    def line(self, author):
        return f"{author}:{self.chance.randbytes(12).hex()}{next(self.numbers)}"

    def text(self, name):
        return "".join(line + self.ends[name] for line in self.files[name])

    def agent_step(self):
        name = self.chance.choice(list(self.files))
        lines = self.files[name]
        at = self.chance.randrange(len(lines))
        old, new = lines[at], [self.line("agent") for _ in range(self.chance.randint(len(lines) < 3, 2))]
        lines[at : at + 1] = new = self.chance.choice([new, [old, *new, self.line("agent")]])
        if self.chance.random() < 0.5:
            return call("Edit", file_path=name, old_string=f"{old}\n", new_string="".join(f"{line}\n" for line in new))
        extra = self.chance.choice(["", f"; chmod 600 {name}", f"; echo x >> {name}.new"])
        return call("Bash", command=f"printf %s {shlex.quote(self.text(name))} > {name}{extra}")

    def user_step(self, editor):
        name = self.chance.choice(list(self.files))
        lines = self.files[name]
        editor.open(name)
        at = self.chance.randrange(len(lines) + 1)
        offset = sum(len(line + self.ends[name]) for line in lines[:at])
        if at < len(lines) > 3 and self.chance.random() < 0.3:
            self.users[name].discard(removed := lines.pop(at))
            editor.type(name, "", offset, offset + len(removed + self.ends[name]))
        else:
            lines.insert(at, typed := self.line("user"))
            self.users[name].add(typed)
            editor.type(name, typed + self.ends[name], offset)
        if self.chance.random() < 0.7:
            editor.save(name)


@pytest.mark.skipif(sys.platform == "win32", reason="needs modes and a POSIX shell")
async def test_any_mix_of_edits_commands_and_typing_can_be_rejected_redone_and_kept(editor, model, scratch):
    await editor.start(options={"mode": "bypassPermissions", "edits": {"save": "always"}})
    for seed in range(SEEDS):
        await editor.session(mode="bypassPermissions")
        story = Story(seed, scratch.root)
        before = state_of(scratch.root)
        for _ in range(4):
            model.script(calls(*(story.agent_step() for _ in range(story.chance.randint(1, 2)))))
            await editor.run()
            for _ in range(story.chance.randint(0, 2)):
                story.user_step(editor)
            await editor.ask("review/list")
            # A command works on the disk, so it would conflict with unsaved text.
            for uri in list(editor.buffers):
                editor.save(uri)
        after = state_of(scratch.root)
        assert {name: after[name][0].decode() for name in story.files} == {
            name: story.text(name) for name in story.files
        }
        hunks = [hunk["id"] for file in (await editor.ask("review/list"))["files"] for hunk in file["hunks"]]
        some = story.chance.sample(hunks, len(hunks) // 2)
        redos = 0
        for selection in ({"hunkIds": some}, {}):
            rejected = await editor.ask("review/reject", **selection)
            redos += bool(rejected["files"])
            assert not rejected["conflicts"], seed
        left = state_of(scratch.root)
        assert left.keys() == before.keys() and await editor.ask("review/list") == {"files": []}, seed
        for name, end in story.ends.items():
            lines = left[name][0].decode().split(end)[:-1]
            assert sorted(lines) == sorted(story.users[name]) and left[name][1] == before[name][1], seed
            assert [line for line in lines if line in story.files[name]] == [
                line for line in story.files[name] if line in lines
            ]
        for _ in range(redos):
            await editor.ask("turn/redo")
        assert state_of(scratch.root) == after, seed
        assert [hunk["id"] for file in (await editor.ask("review/list"))["files"] for hunk in file["hunks"]] == hunks
        await editor.ask("review/keep")
        assert state_of(scratch.root) == after and await editor.ask("review/list") == {"files": []}, seed
        for uri in list(editor.buffers):
            editor.shut(uri)
