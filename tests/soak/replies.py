"""A model that answers at random: with tool calls, with patches, or in Markdown, as each request allows."""

from itertools import count

from tests.soak.project import ANCHOR, SHARED, UNOPENED
from tests.support.model_server import Step, call, calls, delta, fail, say, stream


class RandomModel:
    def __init__(self, server, chance):
        self.steps = 0
        self._chance, self._numbers = chance, count()
        for purpose in ("turn", "subagent", "inline"):
            server.always(self._reply, purpose)
        summaries = [say("A summary."), say("A summary."), fail(500), Step("cut", finish="length")]
        server.always(lambda _: chance.choice(summaries), "summary")

    def _reply(self, request):
        self.steps += 1
        chance, odds = self._chance, self._chance.random()
        if odds < 0.03:
            failures = [fail(503, headers={"Retry-After": "0"}), fail(401), stream(delta(content="cut"), then="drop")]
            return chance.choice(failures)
        if request.purpose == "inline":
            return say(f"```python\n{self._new_line()}\n{ANCHOR}\n```")
        if odds < (0.2 if request.purpose == "turn" else 0.5):
            return say(" ".join(f"Answer {number}." for number in range(chance.choice([1, 200]))))
        if not request.tools:
            return say("\n\n".join(self._directive() for _ in range(chance.choice([1, 1, 3]))))
        if odds < 0.24:
            return call("Agent", description="d", prompt="p", background=odds < 0.22)
        return calls(*(self._call(request.tools) for _ in range(chance.choice([1, 1, 1, 4]))))

    def _new_line(self):
        return f"agent{next(self._numbers)} = 0"

    def _file(self):
        return self._chance.choice([SHARED, SHARED, SHARED, *UNOPENED])

    def _call(self, tools):
        number = next(self._numbers)
        others = [
            call("Grep", pattern="ANCHOR"),
            call("Recall", query="prompt"),
            call("mcp__s__die") if number % 20 == 0 else call("mcp__s__add", a=1, b=2),
            call("Write", file_path=f"made{number}", content=self._chance.randbytes(2000).hex() + "\n"),
            call("Bash", command=f"sleep 0.0{number % 9}; seq {number % 3000}", run_in_background=number % 2 == 0),
            call("Nothing"),
        ]
        edit = self._patch() if "apply_patch" in tools else self._edit()
        choices = [
            call("Read", file_path="long"),
            edit,
            call("Bash", command=self._command()),
            self._chance.choice(others),
        ]
        return self._chance.choices(choices, [4, 5, 3, 4])[0]

    def _edit(self):
        return call("Edit", file_path=self._file(), old_string=ANCHOR, new_string=f"{self._new_line()}\n{ANCHOR}")

    def _patch(self):
        parts = [f"*** Update File: {name}\n+{self._new_line()}\n {ANCHOR}" for name in {self._file(), self._file()}]
        parts += self._chance.choice(
            [[], [], [f"*** Add File: made{next(self._numbers)}\n+a"], ["*** Delete File: no"]]
        )
        return call("apply_patch", input="\n".join(["*** Begin Patch", *sorted(parts), "*** End Patch"]))

    def _command(self):
        """It only appends to the shared file: one that rewrote it would itself overwrite a save of the user's."""
        number = next(self._numbers)
        return self._chance.choice(
            [
                f"touch ruled{number}",
                f"touch refused{number}",
                f"echo '{self._new_line()}' >> {SHARED}; sleep 0.0{number % 9}",
                f"sleep 0.0{number % 9}; echo '{self._new_line()}' >> {SHARED}",
                f"sed -i '2i {self._new_line()}' latin.py",
                f"seq {number % 300} > made{number % 5}",
                f"rm -f made{number % 5}",
            ]
        )

    def _directive(self):
        number = next(self._numbers)
        return self._chance.choice(
            [
                f"Read: {self._file()}",
                f"Run:\n```sh\n{self._command()}\n```",
                f"{SHARED}\n```python\ndef agent{number}():\n    return {number}\n```",
                f"{self._file()}\n```diff\n+{self._new_line()}\n {ANCHOR}\n```",
                f"{SHARED}\n```python\ndef cut_off{number}(",
            ]
        )
