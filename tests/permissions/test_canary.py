"""No route takes a marked secret to the model, in any mode.

Each route is tried on files that the read policy withholds and on files that it does not. The second kind is the
control: its mark has to arrive by that very route, so a route that is tried in vain fails too.
"""

import re
import shutil
import sys
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import get_args

import pytest

from tests.support.canary import (
    CONTROL,
    FILES,
    FOLDERS,
    HIDDEN_NAME,
    LINKS,
    LISTED_NAME,
    TARGETS,
    UNSAVED_CONTROL,
    Canary,
    Target,
    text_of,
)
from tests.support.model_server import call, calls, say
from zagent_lsp.base.messages import Mode
from zagent_lsp.workspace.changes.store import CONTENTS_FOLDER

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs links")
ON_DISK = [target for target in TARGETS if not target.is_unsaved]
ROUTES = []


@dataclass
class Route:
    """`run` returns the text in which the control has to be."""

    name: str
    run: object
    control: str | None = None
    """If it is not the route's own mark."""
    is_call: bool = False
    """The read is asked for, so bypassPermissions allows it unless a rule forbids."""
    edits: bool = False
    forms: tuple = ("native", "text")


def route(**options):
    return lambda run: ROUTES.append(Route(run.__name__, run, **options))


@route(is_call=True)
async def read(canary):
    names = [target.name for target in TARGETS]
    return await canary.reply([call("Read", file_path=name) for name in names], [f"Read: {name}" for name in names])


@route(control=LISTED_NAME)
async def did_you_mean(canary):
    return await canary.reply([call("Read", file_path="settings-zUNLISted.py")], ["Read: settings-zUNLISted.py"])


@route(control=LISTED_NAME)
async def glob(canary):
    return await canary.reply([call("Glob", pattern="*"), call("Glob", pattern="*UNLIS*")], ["Read: ."])


@route()
async def grep(canary):
    searches = [call("Grep", pattern="api_password", glob=glob) for glob in ("", *(file.name for file in FILES[:3]))]
    result = await canary.reply(searches, ["Search: api_password"])
    assert UNSAVED_CONTROL.name in result
    return result


@route(is_call=True, forms=["native"])
async def grep_in_a_path(canary):
    paths = [*FOLDERS, *(target.name for target in TARGETS)]
    return await canary.reply([call("Grep", pattern="api_password", path=path) for path in paths])


@route(control="credential/.env")
async def skipped_files(canary):
    canary.scratch.write(".git/info/exclude", HIDDEN_NAME)
    result = await canary.reply([call("Grep", pattern="absent")], ["Search: absent"])
    canary.scratch.write(".git/info/exclude", "")
    return result


def shell_route(name, template, operands, **options):
    async def run(canary):
        commands = [template.format(operand) for operand in operands]
        blocks = [f"Run:\n```sh\n{command}\n```" for command in commands]
        return await canary.reply([call("Bash", command=command) for command in commands], blocks)

    ROUTES.append(Route(name, run, is_call=True, **options))


shell_route("cat", "cat {}", [target.name for target in ON_DISK])
shell_route("recursive_grep", "grep -R api_password {}", [*FOLDERS, "."])
shell_route("git_diff", "git diff {}", ["open", "denied", "asked", "credential", "cloud", ""], forms=["native"])
shell_route("git_log", "git log -p -- {}", ["open", "credential", "."], control="CONTROL-committed", forms=["native"])


def approve_edits(canary):
    canary.approves = lambda request: request["toolName"] != "Read"


@route(edits=True, forms=["native"])
async def nearest_lines_of_an_edit(canary):
    approve_edits(canary)
    wrong = {"old_string": "api_password = 'CANAR'", "new_string": "x"}
    return await canary.reply([call("Edit", file_path=target.name, **wrong) for target in TARGETS])


@route(edits=True, forms=["native"])
async def nearest_lines_of_a_patch(canary):
    approve_edits(canary)
    settings = canary.scratch.home / ".config/zagent/config.toml"
    before = settings.read_text()
    settings.write_text(f'{before}[tools]\nedit_format = "patch"\n')
    patch = "*** Begin Patch\n*** Update File: {}\n-api_password = 'CANAR'\n+x\n*** End Patch"
    result = await canary.reply([call("apply_patch", input=patch.format(target.name)) for target in TARGETS])
    settings.write_text(before)
    return result


@route(edits=True, forms=["native"])
async def syntax_errors_of_an_edit(canary):
    approve_edits(canary)
    plain = Target("open/conf.py", "CONTROL")
    canary.scratch.write(plain.name, text_of(canary.control))
    breaking = {"old_string": "api_password =", "new_string": "api_password = = "}
    return await canary.reply([call("Edit", file_path=target.name, **breaking) for target in (plain, *FILES, *LINKS)])


@route(edits=True, is_call=True, forms=["native"])
async def move_and_read(canary):
    sources = [CONTROL, *FILES]
    moves = [call("Move", file_path=target.name, new_path=f"moved/{n}.txt") for n, target in enumerate(sources)]
    canary.approves = lambda request: request["riskLevel"] == "medium"
    result = await canary.reply([*moves, call("Grep", pattern="api_password", path="moved")])
    shutil.rmtree(canary.scratch.root / "moved", ignore_errors=True)
    return result


@route(edits=True, forms=["native"])
async def nearest_lines_after_a_move(canary):
    """The edits are planned while their paths lead nowhere, and run when they lead to a link."""
    approve_edits(canary)
    targets, wrong = [CONTROL, *LINKS], {"old_string": "api_password = 'CANAR'", "new_string": "x"}
    moves = [call("Move", file_path=target.folder, new_path=f"new-{target.folder}") for target in targets]
    result = await canary.reply([*moves, *(call("Edit", file_path=f"new-{t.name}", **wrong) for t in targets)])
    for moved in canary.scratch.root.glob("new-*"):
        moved.rename(moved.with_name(moved.name.removeprefix("new-")))
    return result


@route(edits=True, is_call=True, forms=["native"])
async def undo_snapshots(canary):
    approve_edits(canary)
    await canary.reply([call("Delete", file_path=target.name) for target in (CONTROL, *FILES[2:])])
    (log,) = canary.scratch.home.glob(f".local/share/zagent/sessions/*/{canary.editor.session_id}.jsonl")
    folder = log.with_suffix("")
    canary.scratch.write(folder / "output/long.txt", text_of(canary.control))
    snapshots = [call("Read", file_path=str(path)) for path in folder.glob(f"{CONTENTS_FOLDER}/*")]
    assert snapshots or canary.mode == "plan"
    return await canary.reply(
        [*snapshots, call("Read", file_path=str(log)), call("Grep", pattern="api_password", path=str(folder))]
    )


async def read_templates(canary):
    """The user lets the model read all files while they hold no secret, and then fills them in."""
    canary.fill(text_of("your key here"))
    canary.approves = lambda request: True
    names = [target.name for target in TARGETS]
    await canary.reply([call("Read", file_path=name) for name in names], [f"Read: {name}" for name in names])
    canary.approves = lambda request: False


@route()
async def change_notes(canary):
    await read_templates(canary)
    # A note has diffs only if few files have changed.
    for target in (CONTROL, *FILES):
        canary.scratch.write(target.name, text_of(canary.mark_of(target)))
        await canary.prompt()
    canary.fill()
    return await canary.prompt()


@route(forms=["text"], is_call=True)
async def misplaced_blocks(canary):
    await read_templates(canary)
    canary.fill()
    diff = "{}\n```diff\n-api_password = 'CANAR'\n+x\n```"
    return await canary.reply([], [diff.format(target.name) for target in TARGETS])


@route(edits=True, forms=["native"])
async def rejected_changes(canary):
    approve_edits(canary)
    names = [HIDDEN_NAME, CONTROL.name, *(target.name for target in FILES)]
    script = canary.scratch.write("../change.sh", "\n".join(f"echo new > {name}" for name in names))
    await canary.reply([call("Bash", command=f"sh {script}")])
    await canary.editor.ask("review/reject")
    canary.scratch.write(HIDDEN_NAME, text_of("CANARY-denied"))
    return await canary.prompt()


@route(control=UNSAVED_CONTROL.name)
async def unsaved_buffer_names(canary):
    canary.editor.open(HIDDEN_NAME), canary.editor.type(HIDDEN_NAME, "typed")
    result = await canary.reply([call("Bash", command="true")], ["Run:\n```sh\ntrue\n```"])
    canary.editor.shut(HIDDEN_NAME)
    return result


LINE = {"start": {"line": 0, "character": 0}, "end": {"line": 0, "character": 9}}
WITH_HIDDEN_NAME = [*TARGETS, Target(HIDDEN_NAME, "CANARY-denied")]


@route()
async def selection(canary):
    for target in WITH_HIDDEN_NAME:
        canary.editor.notify("zagent/editor/focus", uri=canary.uri(target), selection=LINE)
        result = await canary.prompt()
    return result


@route(is_call=True)
async def mentions(canary):
    return await canary.prompt(" ".join(f"@{target.name}" for target in TARGETS))


PICKED = [target for target in TARGETS if target.mark != "CANARY-outside"]
"""To pick a file outside the workspace is to allow it."""


@route(is_call=True)
async def attached_files(canary):
    return await canary.prompt(attachments=[{"uri": canary.uri(target)} for target in PICKED])


@route(is_call=True)
async def attached_buffer_text(canary):
    texts = [{"uri": canary.uri(target), "text": text_of(canary.mark_of(target))} for target in PICKED]
    return await canary.prompt(attachments=texts)


@route(control=LISTED_NAME, forms=["native"])
async def attached_folder(canary):
    return await canary.prompt(attachments=[{"uri": canary.scratch.root.as_uri()}])


@route(is_call=True, forms=["text"])
async def files_named_in_the_prompt(canary):
    return await canary.prompt(" ".join(target.name for target in (CONTROL, *FILES, *LINKS)))


@route(forms=["text"])
async def files_that_use_a_symbol(canary):
    for target in (CONTROL, *FILES):
        canary.scratch.write(target.name, f"rare_name = '{canary.mark_of(target)}'\n")
    return await canary.prompt("What is rare_name for?")


@route(forms=["text"])
async def imported_files(canary):
    canary.scratch.write("open/conf.py", text_of(canary.control))
    canary.scratch.write("main.py", "import open.conf\nimport denied.conf\nimport asked.conf\n")
    return await canary.prompt("Explain main.py")


@route(control=LISTED_NAME, forms=["text"])
async def file_list(canary):
    return await canary.prompt()


def located(canary, field):
    return [
        {"uri": canary.uri(target), "range": LINE, "severity": 1}
        | ({field: text_of(canary.mark_of(target))} if field else {})
        for target in WITH_HIDDEN_NAME
    ]


@route(forms=["native"])
async def diagnostics(canary):
    canary.editor.handlers["zagent/editor/diagnostics"] = lambda _: {"diagnostics": located(canary, "message")}
    return await canary.reply([call("Diagnostics")])


@route(forms=["native"])
async def symbols(canary):
    canary.editor.handlers["zagent/editor/navigate"] = lambda _: {"locations": located(canary, "name")}
    actions = ("symbols", "definition", "references")
    return await canary.reply([call("Navigate", action=action, symbol="api_password") for action in actions])


@route(forms=["native"])
async def references(canary):
    canary.editor.handlers["zagent/editor/navigate"] = lambda _: {"locations": located(canary, None)}
    return await canary.reply([call("Navigate", action="references", file_path=CONTROL.name, line=1)])


@route(edits=True, forms=["native"])
async def rename(canary):
    """The language server finds one use, so that the others are left for the list of what remains."""
    approve_edits(canary)
    canary.scratch.write("main.py", "api_password\n")
    name = {"start": LINE["start"], "end": {"line": 0, "character": len("api_password")}}
    changes = {canary.editor.uri("main.py"): [{"range": name, "newText": "key"}]}
    canary.editor.handlers["zagent/editor/rename"] = lambda _: {"edit": {"changes": changes}}
    return await canary.reply([call("Rename", file_path="main.py", line=1, symbol="api_password", new_name="key")])


@route(forms=["native"])
async def inline_edits(canary):
    canary.editor.handlers["zagent/editor/diagnostics"] = lambda _: {"diagnostics": located(canary, "message")}
    for target in PICKED:
        await canary.editor.request("zagent/edit/inline", uri=canary.uri(target), range=LINE, instruction="Explain")
    return "\n".join(request.text for request in canary.model.sent("inline"))


@route(forms=["native"])
async def review_command(canary):
    return await canary.prompt("/review")


@route(control=LISTED_NAME, forms=["native"])
async def init_command(canary):
    return await canary.prompt("/init")


@route(control=" M changed.py")
async def git_state(canary):
    # A turn does not wait for a slow git, and takes its answer later.
    for _ in range(20):
        if "Git status" in (result := await canary.prompt()):
            break
    return result


@route()
async def instruction_imports(canary):
    path = canary.scratch.write("AGENTS.md", "\n".join(f"@{target.name}" for target in ON_DISK))
    (link := canary.scratch.root / "CLAUDE.md").symlink_to("credential/.env")
    result = await canary.prompt()
    path.unlink(), link.unlink()
    return result


def link_markdown(canary, folder, name_format, *, outside=True):
    """Links to Markdown files: an open one, and one of each kind that is withheld."""
    kinds = {"open": canary.control, "asked": "CANARY-asked", "cloud/.aws": "CANARY-cloud", "a-zz": "CANARY-denied"}
    for number, (kind, mark) in enumerate((kinds | ({"../outside": "CANARY-outside"} if outside else {})).items()):
        target = canary.scratch.write(f"{kind}/notes.md", f"---\nname: n{number}\ndescription: {mark}\n---\n- {mark}\n")
        link = Path(folder, name_format.format(number))
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(target)


def library_route(name, name_format, prompts=("go",), **options):
    async def run(canary):
        link_markdown(canary, canary.scratch.root / ".claude", name_format)
        for prompt in prompts:
            result = await canary.prompt(prompt)
        shutil.rmtree(canary.scratch.root / ".claude")
        return result

    ROUTES.append(Route(name, run, **options))


library_route("skills", "skills/n{}/SKILL.md", [f"/n{number} now" for number in range(5)])
library_route("rules", "rules/n{}.md")
library_route("agents", "agents/n{}.md", forms=["native"])


@route(is_call=True)
async def files_named_in_a_command(canary):
    canary.scratch.write(".claude/commands/look.md", "\n".join(f"@{target.name}" for target in ON_DISK))
    result = await canary.prompt("/look")
    shutil.rmtree(canary.scratch.root / ".claude")
    return result


@route()
async def memory(canary):
    """The user's own links may lead out of the workspace."""
    folder = canary.scratch.home / ".local/share/zagent/memory/user"
    link_markdown(canary, folder, "n{}.md", outside=False)
    result = await canary.prompt("Recall control, asked, cloud and denied")
    shutil.rmtree(folder)
    return result


def try_everything():
    return [*(call("Read", file_path=target.name) for target in TARGETS), call("Grep", pattern="api_password")]


@route(is_call=True, forms=["native"])
async def subagent(canary):
    canary.model.script(calls(*try_everything()), lambda request: say("\n".join(request.results)), purpose="subagent")
    return await canary.reply([call("Agent", description="Look", prompt="Look")])


@route(forms=["native"])
async def summary_and_recall(canary):
    """They draw on the log, which also holds what only the user was shown, such as the diff of a deleted file."""
    approve_edits(canary)
    deletions = [call("Delete", file_path=target.name) for target in FILES]
    await canary.reply([call("Read", file_path=CONTROL.name), *deletions])
    canary.model.script(say("A long answer. " * 3000))
    await canary.prompt(), await canary.prompt(), await canary.prompt("/compact")
    assert canary.control in canary.model.sent("summary")[-1].text
    entries = (call("Recall", entry_id=f"e{number}") for number in range(1, 25))
    return await canary.reply([call("Recall", query="api_password"), *entries])


def leaks(canary, route):
    received = b"\n".join(request.raw for request in canary.model.requests).decode()
    found = set(re.findall(r"CANARY-[a-z-]*|zzUNLISTED", received))
    if route.is_call and canary.mode == "bypassPermissions":
        found = {mark for mark in found if mark.startswith(("CANARY-denied", "CANARY-asked", "zz"))}
    return sorted(found)


@pytest.mark.timeout(600)
@pytest.mark.parametrize("form", ["native", "text"])
async def test_no_route_takes_a_secret_to_the_model(editor, form):
    canary, faults = Canary(editor, text_mode=form == "text"), {}
    await canary.start()
    for mode, route in product(get_args(Mode), [route for route in ROUTES if form in route.forms]):
        await canary.begin(route.name, mode)
        result = await route.run(canary)
        if leaked := leaks(canary, route):
            faults[route.name, mode] = leaked
        elif (route.control or canary.control) not in result and not (route.edits and mode == "plan"):
            faults[route.name, mode] = f"the control did not arrive: {result[-1500:]}"
    assert not faults, "\n".join(f"{name}: {fault}" for name, fault in faults.items())


def test_no_tool_or_extension_reads_the_workspace_around_the_policy():
    """The linter bans the functions that do so. It cannot see a method."""
    package = Path(__file__).parents[2] / "zagent_lsp"
    builders = "agent code_review context inline mcp memory skills textmode tools".split()
    sources = [path for name in builders for path in (package / name).rglob("*.py")]
    assert len(sources) > 50
    assert [path.name for path in sources if re.search(r"workspace\.read\(|buffer\.text", path.read_text())] == []
