"""Text mode as an extension. For a model that calls tools it does nothing, except suggest itself."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import anyio.to_thread

from zagent_lsp.api.events import Warned
from zagent_lsp.api.results import Focus
from zagent_lsp.base.messages import ToolCall, ToolMessage
from zagent_lsp.ports.extension import Extension, Interpretation, Note
from zagent_lsp.ports.model import Reply
from zagent_lsp.ports.session import SessionHandle
from zagent_lsp.ports.tool import ToolError
from zagent_lsp.textmode import checks
from zagent_lsp.textmode.definitions import defined_names
from zagent_lsp.textmode.directives import SHELLS, Block, Directive, Request, read_directives
from zagent_lsp.textmode.related import RelatedFiles
from zagent_lsp.textmode.translation import Translation, tool_call
from zagent_lsp.workspace.files import SessionFiles

MAX_CHECKS = 3
"""Test runs after an edit, for one prompt."""
MAX_REMINDERS = 2
"""For one prompt. A model that cannot follow them would otherwise go on for ever."""
MAX_LISTED_FILES = 40

FORM = "For each file that must change, write its path alone on a line, then its changed functions in a fenced block."
NO_PATH = (
    "Nothing was changed. If the user asked for this change, write the file's path, such as {path}, alone on a line, "
    "and under it a fenced block with the whole changed function or class. If not, say Done."
)
NO_PATH_IN_FIX = "Write {path} alone on a line, and under it one fenced block with the corrected function."
PASSED = "The tests pass. If all that was asked is done, say so in one sentence, with no code."
FAILED = (
    "The tests fail. Say in one sentence which line of the code gives the wrong result, and how it must change. Then "
    "write that file's path alone on a line, and under it a fenced block with the corrected function."
)
ONLY_EXPLAINED = f"No file was changed, so the tests still fail. {FORM}"
START_OVER = "Do not copy it. Write the function anew, in another way, so that it gives exactly what the tests expect."
UNDEFINED = "{file} now uses {names} without importing or defining it. Write what is missing in a block under {file}."
STILL_FAILING = "The tests still fail. Tell the user so, and what you think is wrong, with no code."
EDITED = "If more must change for what was asked, write it now. If not, say what you did in one sentence, with no code."
ONLY_TESTS_CHANGED = "The tests pass now, but the model changed only the tests. Check that they were wrong, or /undo."
TRY_TEXT_MODE = (
    "{model} answered with code and called no tool, so no file was changed. If it cannot call tools, set "
    'tool_calls = "text" under [models."{model}"] in your settings.'
)


@dataclass(slots=True)
class _Progress:
    """What has happened since the user's last message."""

    prompt: str = ""
    test_files: list[Path] = field(default_factory=list)
    project_files: Sequence[Path] = ()
    commands: list[str] = field(default_factory=list)
    check_id: str | None = None
    """The call that runs the tests in the latest reply."""
    undefined: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """What the latest reply's edits left undefined, by file."""
    checks: int = 0
    can_test: bool = True
    should_test_first: bool = False
    reminders: int = 0
    last_reply: str = ""
    has_edited: bool = False
    changed: set[Path] = field(default_factory=set)
    """The files that its replies were meant to change."""
    tests_fail: bool = False


class TextMode(Extension):
    """Attaches the files that a prompt is about, reads calls from each reply, and runs the tests after an edit."""

    def __init__(self, files: SessionFiles, focus: Callable[[], Focus | None]) -> None:
        self._files, self._focus = files, focus
        self._progress = _Progress()
        self._attached: dict[Path, object] = {}
        """Each file's version when it was attached."""
        self._has_listed_files = False
        self._may_suggest_text_mode = True

    def on_boundary(self) -> None:
        self._attached.clear()
        self._has_listed_files = False

    async def files_to_attach(self, text: str, session: SessionHandle) -> Sequence[Path]:
        if not session.limits.text_mode:
            return ()
        project, focus = await RelatedFiles.of(self._files), self._focus()
        named = await anyio.to_thread.run_sync(project.named_in, text)
        wanted = [*named, *await project.guess(text, named, focus.path if focus else None)]
        self._progress = _Progress(text, list(filter(checks.is_test_file, wanted)), project.paths)
        self._progress.should_test_first = checks.reports_failure(text) and session.may_edit
        versions = {path: self._files.workspace.version_of(path) for path in wanted}
        fresh = [path for path in wanted if self._attached.get(path) != versions[path]]
        self._attached |= versions
        return fresh

    async def on_prompt(self, text: str, session: SessionHandle) -> Sequence[Note]:
        """A small model follows the form that it was told last."""
        if not session.limits.text_mode or not session.may_edit:
            return await self._list_files(session)
        return [*await self._list_files(session), Note("how to answer", FORM)]

    async def _list_files(self, session: SessionHandle) -> list[Note]:
        """With no file to go by, the model needs some names to ask for."""
        if not session.limits.text_mode or self._attached or self._has_listed_files:
            return []
        self._has_listed_files, paths = True, self._progress.project_files
        shallowest = await anyio.to_thread.run_sync(lambda: sorted(paths, key=lambda path: (len(path.parts), path)))
        names = [self._files.name(path) for path in shallowest[:MAX_LISTED_FILES]]
        if len(paths) > MAX_LISTED_FILES:
            names.append(f"[{len(paths) - MAX_LISTED_FILES:,} more]")
        return [Note("project files", "\n".join(names), "editor")] if names else []

    def opening_calls(self, session: SessionHandle) -> Sequence[ToolCall]:
        """Where the user says that tests fail, the model is first shown how."""
        should_test, self._progress.should_test_first = self._progress.should_test_first, False
        return self._test_call(self._progress.test_files, session) if should_test else ()

    async def interpret(self, reply: Reply, session: SessionHandle) -> Interpretation | None:
        if not session.limits.text_mode:
            self._suggest_text_mode(reply, session)
            return None
        translation, examples = Translation(self._files, self._progress.prompt), []
        try:
            directives = await anyio.to_thread.run_sync(read_directives, reply.message.text, self._is_file)
            for directive in directives:
                if isinstance(directive, Request):
                    translation.add_request(directive)
                elif directive.path:
                    await translation.add_block(directive.path, directive)
                else:
                    examples.append(directive)
        except ToolError as error:
            return Interpretation(notes=self._remind([str(error)], session))
        self._progress.undefined = translation.undefined
        self._progress.changed.update(translation.changed)
        calls = (*translation.calls, *self._check(directives, translation.changed, session))
        problems = translation.problems or ([] if calls else self._why_nothing_changed(translation, examples, session))
        if problems and self._progress.reminders and reply.message.text == self._progress.last_reply:
            # It has answered a reminder with the very same words, so another would be wasted.
            self._progress.reminders = MAX_REMINDERS
        self._progress.last_reply = reply.message.text
        return Interpretation(calls, self._remind(problems, session))

    async def on_results(self, results: Sequence[ToolMessage], session: SessionHandle) -> Sequence[Note]:
        """Says what to do next, since a small model that is only shown a result tends to start over."""
        progress = self._progress
        self._may_suggest_text_mode = False
        edits = [result for result in results if result.name in ("Write", "Edit", "MultiEdit")]
        if not session.limits.text_mode or any(result.is_error for result in edits):
            return ()
        progress.has_edited |= bool(edits)
        check = next((result for result in results if result.call_id == progress.check_id), None)
        if check and check.is_error and checks.could_not_run(check.text):
            progress.can_test, check = False, None
        if check:
            only_tests_changed = progress.has_edited and all(map(checks.is_test_file, progress.changed))
            if progress.tests_fail and not check.is_error and only_tests_changed:
                session.publish(Warned(ONLY_TESTS_CHANGED))
            progress.tests_fail = check.is_error
        if undefined := [(file, ", ".join(names)) for file, names in progress.undefined.items() if names]:
            return [Note("next", "\n".join(UNDEFINED.format(file=file, names=names) for file, names in undefined))]
        if check is None:
            return [Note("next", EDITED)] if edits else ()
        if not check.is_error:
            return [Note("next", PASSED)] if progress.has_edited else ()
        return [Note("next", FAILED if progress.checks < MAX_CHECKS else STILL_FAILING)]

    def _is_file(self, name: str) -> bool:
        path = self._files.session.cwd / name
        return "\0" not in name and self._files.exists(path) and not os.path.isdir(path)

    def _check(
        self, directives: Sequence[Directive], changed: Sequence[Path], session: SessionHandle
    ) -> list[ToolCall]:
        """Runs the tests after an edit, unless the reply runs a command of its own."""
        progress = self._progress
        commands = [found.subject for found in directives if isinstance(found, Request) and found.verb == "run"]
        progress.commands += commands
        if commands or not changed or progress.checks >= MAX_CHECKS:
            return []
        calls = self._test_call(progress.test_files or checks.tests_of(changed, progress.project_files), session)
        progress.checks += len(calls)
        return calls

    def _test_call(self, test_files: Sequence[Path], session: SessionHandle) -> list[ToolCall]:
        progress = self._progress
        command = checks.check_command(progress.prompt, progress.commands, test_files, session.cwd.resolve())
        if command is None or not progress.can_test or session.policy.hides("Bash"):
            return []
        call = tool_call("Bash", command=command)
        progress.check_id = call.id
        return [call]

    def _why_nothing_changed(
        self, translation: Translation, examples: Sequence[Block], session: SessionHandle
    ) -> list[str]:
        """For a reply that seems meant to change a file. A model that repeats its finished work needs no answer."""
        progress, reads = self._progress, self._files.reads
        if not session.may_edit or (progress.has_edited and not progress.tests_fail) or progress.checks >= MAX_CHECKS:
            return []
        if names := ", ".join(translation.unchanged):
            if progress.tests_fail:
                return [f"That is the code that {names} has now, and with it the tests fail. {START_OVER}"]
            return [
                f"That is the code that {names} has now, so nothing changed. If a change is needed, write different "
                "code. To remove lines, write a diff block."
            ]
        needs_fix = progress.tests_fail and checks.asks_for_fix(progress.prompt)
        for path in reversed(reads.known_paths() if examples else []):
            if any(_may_be_change(block, path, reads.known_text(path) or "") for block in examples):
                # Offered a way out, a small model takes it.
                return [(NO_PATH_IN_FIX if needs_fix else NO_PATH).format(path=self._files.name(path))]
        return [ONLY_EXPLAINED] if needs_fix and not progress.reminders else []

    def _remind(self, problems: Sequence[str], session: SessionHandle) -> tuple[Note, ...]:
        if not problems:
            return ()
        self._progress.reminders += 1
        if self._progress.reminders <= MAX_REMINDERS:
            return (Note("not applied", "\n".join(problems)),)
        session.publish(Warned(f"A part of the reply was not applied. The model had been told: {problems[0]}"))
        return ()

    def _suggest_text_mode(self, reply: Reply, session: SessionHandle) -> None:
        """Once, and not for a model that has been seen to call a tool."""
        if session.limits.is_local and self._may_suggest_text_mode and session.may_edit and not session.depth:
            if reply.message.text.count("```") >= 2:
                self._may_suggest_text_mode = False
                session.publish(Warned(TRY_TEXT_MODE.format(model=session.limits.label)))


def _may_be_change(example: Block, path: Path, text: str) -> bool:
    """It is new code, and either the line above it names the file, or it defines something of the file's anew."""
    if example.language in SHELLS or example.code.strip() in text:
        return False
    return path.name in example.lead_in or bool(defined_names(example.code) & defined_names(text))
