"""Glob and Grep honour other agents' arguments, search what is named, and say what they skipped."""

import os
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.model_server import call, calls
from tests.support.scratch import need_program
from zagent_lsp.history.entries import ResultEntry
from zagent_lsp.workspace.globs import PathFilter


@pytest.fixture(params=["ripgrep", "python"])
def check(request, scratch, agent):
    """Makes all calls in one step, and compares each result with the lines after its arguments."""
    if request.param == "ripgrep":
        need_program("rg")
    else:
        folders = scratch.env["PATH"].split(os.pathsep)
        scratch.env["PATH"] = os.pathsep.join(folder for folder in folders if not shutil.which("rg", path=folder))
    (scratch.root / ".git").mkdir()

    async def check(tool, *cases):
        agent.model.script(calls(*(call(tool, **arguments) for arguments, *_ in cases)))
        assert (await agent.run()).status == "completed"
        results = [entry.text for entry in agent.session.entries if isinstance(entry, ResultEntry)]
        assert results[-len(cases) :] == ["\n".join(lines) for _, *lines in cases]

    return check


def more(total, offset):
    return f"[There are {total}. Narrow the pattern or the path, or go on with offset={offset}.]"


def skipped(names):
    return f"Skipped as ignored, private or unreadable: {names}. Name one in `path` to search it."


async def test_grep_takes_the_arguments_of_other_agents(check, scratch):
    scratch.write("a.py", "one\r\ntwo\r\nthree\r\nfour\r\n")
    scratch.write("b.ts", "one\ntwo two\n")
    two = {"pattern": "two", "path": "a.py"}
    await check(
        "Grep",
        (two | {"-A": 5}, "a.py:2:two", "a.py-3-three", "a.py-4-four"),
        (two | {"-B": 1, "-n": True}, "a.py-1-one", "a.py:2:two"),
        (two | {"-C": 1, "-B": 0}, "a.py:2:two", "a.py-3-three"),
        (two | {"-n": False}, "a.py:two"),
        ({"pattern": "two", "type": "py"}, "a.py:2:two"),
        ({"pattern": "two", "include": "*.ts"}, "b.ts:2:two two"),
        ({"pattern": "one", "glob": "*.ts, *.py"}, "a.py:1:one", "b.ts:1:one"),
        ({"pattern": "one", "glob": "!*.py"}, "b.ts:1:one"),
        ({"pattern": "one", "glob": f"{scratch.root}/*.py"}, "a.py:1:one"),
        ({"pattern": "tw.", "-o": True}, "a.py:2:two", "b.ts:2:two", "b.ts:2:two"),
        ({"pattern": "o", "head_limit": 2}, "a.py:1:one", "a.py:2:two", more("5 matches in 2 files", 2)),
        ({"pattern": "o", "limit": 2, "offset": 3}, "b.ts:1:one", "b.ts:2:two two"),
        ({"pattern": "o", "offset": 9}, "Nothing is left at offset=9: there are 5 matches in 2 files."),
        ({"pattern": "o", "output_mode": "count", "head_limit": 1}, "a.py:3", more("2 files", 1)),
        ({"pattern": r"one\ntwo", "multiline": True}, "a.py:1:one", "a.py:2:two", "b.ts:1:one", "b.ts:2:two two"),
        ({"pattern": "one.*?two", "multiline": True, "output_mode": "count"}, "a.py:1", "b.ts:1"),
        ({"pattern": "o", "type": "cobol"}, "`type` 'cobol' is not known. Send a glob instead, such as \"*.ext\"."),
    )


async def test_brackets_in_a_glob_may_be_part_of_a_name(check, scratch):
    page, route = "app/[locale]/(shop)/page.tsx", "app/[[...user-id]]/[x].ts"
    scratch.write(page, "needle\n")
    scratch.write(route, "needle\n")
    await check(
        "Glob",
        ({"pattern": "app/[locale]/(shop)/**"}, page),
        ({"pattern": "**/[locale]/**/*.[jt]sx"}, page),
        ({"pattern": r"app/\[locale\]/**"}, page),
        ({"pattern": f"{scratch.root}/app/[locale]/**"}, page),
        ({"pattern": "**/[[...user-id]]/[x].ts"}, route),
    )
    await check("Grep", ({"pattern": "needle", "glob": "app/[locale]/**/*.tsx"}, f"{page}:1:needle"))


async def test_what_is_named_is_searched_and_a_miss_says_what_was_not(check, scratch):
    scratch.write(".gitignore", "node_modules/\nbuild/*\n*.log\n")
    scratch.write(".venv/.gitignore", "*\n")
    scratch.configure('[permissions]\ndeny = ["Read(hidden.log)"]')
    module, script, built = ".venv/lib/site-packages/x/m.py", "node_modules/x/i.js", "build/out.js"
    for name in (module, script, built, "run.log", "hidden.log", ".env"):
        scratch.write(name, "needle\n")
    await check(
        "Grep",
        ({"pattern": "needle", "path": ".venv/lib/site-packages/x"}, f"{module}:1:needle"),
        ({"pattern": "needle", "path": ".venv"}, f"{module}:1:needle"),
        ({"pattern": "needle", "path": "build"}, f"{built}:1:needle"),
        ({"pattern": "needle", "path": "run.log"}, "run.log:1:needle"),
        ({"pattern": "needle", "glob": "{build,node_modules}/**/*.js"}, f"{built}:1:needle", f"{script}:1:needle"),
    )
    await check(
        "Glob",
        ({"pattern": "node_modules/x/*.js"}, script),
        ({"pattern": "build/out.js"}, built),
    )
    shutil.rmtree(scratch.root / "build")
    await check("Grep", ({"pattern": "needle"}, "No matches. " + skipped("node_modules/, run.log, .env, .venv/")))
    await check("Glob", ({"pattern": "*.js"}, "No files match. " + skipped("node_modules/, .venv/")))


async def test_files_outside_the_glob_take_no_room_from_the_hits(check, scratch):
    for number in range(12):
        scratch.write(f"{number}/vendor/big.ts", f"import {'x' * 93}\n" * 10_000)
    names = sorted(f"{number}/web/a.ts" for number in range(40))
    for name in names:
        scratch.write(name, "import a\n")
    await check("Grep", ({"pattern": "import", "glob": "**/web/*.ts"}, *(f"{name}:1:import a" for name in names)))


@given(st.lists(st.text("ab-^!.()[]$+", min_size=1, max_size=6).map("x{}x".format), min_size=1, max_size=3))
def test_a_path_without_wildcards_matches_itself(parts):
    assert PathFilter(["/".join(parts)]).matches("/".join(parts))
