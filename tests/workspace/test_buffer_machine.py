"""A seeded state machine: two sessions, a user and other programs work on the same files, and the server is killed.

Every change adds one line that occurs nowhere else, so the truth is simply where each line is. The editor and the clock
are simulated. The workspace, the document store, the snapshots and the disk are real.
"""

import itertools
import os
import tempfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

import anyio.lowlevel
import anyio.to_thread
import msgspec
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from tests.support.buffers import spans_of
from tests.support.virtual_time import virtual_time_loop
from zagent_lsp.api.events import Warned
from zagent_lsp.config.settings import Settings
from zagent_lsp.frontends.lsp.documents import Change, DocumentStore
from zagent_lsp.frontends.lsp.editor import LspEditor
from zagent_lsp.frontends.lsp.protocol import ClientFeatures
from zagent_lsp.frontends.uris import path_of
from zagent_lsp.ports.access import Answer
from zagent_lsp.ports.reads import Visibility
from zagent_lsp.ports.tool import ToolError
from zagent_lsp.workspace import moving
from zagent_lsp.workspace.changes.commits import Commits
from zagent_lsp.workspace.changes.store import Snapshots
from zagent_lsp.workspace.files import SessionFiles
from zagent_lsp.workspace.workspace import Workspace

NAMES = st.sampled_from(["a.txt", "a.txt", "b.txt"])
SESSIONS = st.sampled_from(["first", "first", "second"])


def read(path):
    return path.read_bytes().decode() if path.exists() else None


def lines(text):
    return set((text or "").split())


@dataclass
class Document:
    text: str
    base: str | None
    version: int = 1
    is_known: bool = True
    """False if the file changed while no server was there to see what the buffer was loaded from."""

    @property
    def is_modified(self):
        return self.text != (self.base or "")


class SimulatedEditor:
    """Like Neovim's plugin, it saves when asked without a look at the disk, so the server has to look."""

    def __init__(self, has_plugin):
        self.has_plugin, self.documents, self.saved_on_request = has_plugin, {}, []

    def connect(self, root):
        self.store = DocumentStore()
        features = ClientFeatures(save=self.has_plugin, reload=self.has_plugin)
        workspace = Workspace([root], LspEditor(self, self.store, features, "", list))
        for path, document in self.documents.items():
            document.is_known = document.base == read(path)
            self.store.open(path.as_uri(), document.version, document.text)
        return workspace

    def open(self, path):
        if path not in self.documents:
            self.documents[path] = Document(read(path) or "", read(path))
            self.store.open(path.as_uri(), 1, self.documents[path].text)
        return self.documents[path]

    def change(self, path, text):
        document = self.documents[path]
        document.text, document.version = text, document.version + 1
        self.store.change(path.as_uri(), document.version, [Change(text)])

    def save(self, path):
        document = self.documents[path]
        path.write_bytes(document.text.encode())
        document.base, document.is_known = document.text, True
        self.store.save(path.as_uri())

    def reload(self, path):
        self.documents[path].base = read(path)
        self.change(path, read(path))

    def close(self, path):
        self.documents.pop(path, None)
        self.store.close(path.as_uri())

    async def request(self, method, params):
        params = msgspec.to_builtins(params)
        if method == "workspace/applyEdit":
            return {"applied": all(self._apply(change) for change in params["edit"]["documentChanges"])}
        document = self.documents[path := path_of(params["uri"])]
        if method == "zagent/document/reload":
            if not document.is_modified:
                self.reload(path)
            return {"reloaded": not document.is_modified}
        if document.is_known:
            self.saved_on_request.append(path)
            self.save(path)
        return {"saved": document.is_known}

    def _apply(self, change):
        path = path_of(change.get("uri") or change.get("oldUri") or change["textDocument"]["uri"])
        match change.get("kind"):
            case "create":
                path.touch()
            case "delete":
                self.close(path)
                path.unlink()
            case "rename":
                self.close(path)
                path.rename(new_path := path_of(change["newUri"]))
                self.open(new_path)
            case _:
                text = self.open(path).text
                for start, end, new in spans_of(text, change["edits"]):
                    text = text[:start] + new + text[end:]
                self.change(path, text)
        return True


@dataclass
class Session:
    """As much of a session as its files use, and the truth about its edits."""

    id: str
    cwd: Path
    folder: Path
    warnings: list = field(default_factory=list)
    notes: list = field(default_factory=list)
    waiting: dict = field(default_factory=dict)
    """For each line that was reported as written and has never been on disk: its file, and how much had been said."""
    written: dict = field(default_factory=dict)
    """The file of each line that was reported as written."""
    before_kill: dict = field(default_factory=dict)
    """Those from before the last kill, which may have been saved and overwritten with no server there to see it."""
    depth = 0
    roots = ()
    settings = Settings()
    policy = SimpleNamespace(
        reads=SimpleNamespace(visibility=lambda _: Visibility.OPEN), grants=SimpleNamespace(for_session=())
    )

    @property
    def root(self):
        return self

    def publish(self, payload):
        if isinstance(payload, Warned) and "is not on disk" in payload.message:
            self.warnings.append(payload.message)

    def record(self, _):
        pass


class Machine(RuleBasedStateMachine):
    """The actions of the sessions, the user and other programs, as Hypothesis rules."""

    @initialize(has_plugin=st.sampled_from([True, True, False]), is_open=st.booleans())
    def start(self, has_plugin, is_open):
        self.folder = tempfile.TemporaryDirectory()
        self.loop, self.numbers = virtual_time_loop(), itertools.count()
        (root := Path(self.folder.name).resolve() / "project").mkdir()
        self.root, self.editor = root, SimulatedEditor(has_plugin)
        self.sessions = {name: Session(name, root, root.parent / name) for name in ("first", "second")}
        (root / "a.txt").write_bytes(b"start\n")
        self.kill_the_server()
        if is_open:
            self.editor.open(root / "a.txt")

    def teardown(self):
        if hasattr(self, "folder"):
            self.loop.close()
            self.folder.cleanup()

    def new_line(self, author):
        return f"{author}{next(self.numbers)}"

    def disk(self):
        return set().union(*(lines(read(path)) for path in self.root.iterdir()))

    def typed(self):
        modified = (document for document in self.editor.documents.values() if document.is_modified)
        return {line for document in modified for line in lines(document.text) - lines(document.base) if "user" in line}

    @contextmanager
    def agent_acts(self, session, *, may_save_typing=False, may_remove=frozenset()):
        """Whatever the agent does, it loses no text and raises no false alarm."""
        disk, typed, warned = self.disk(), self.typed(), len(session.warnings)
        waiting = {name for other in self.sessions.values() for name, *_ in other.waiting.values()}
        for other in self.sessions.values():
            waiting |= {path.name for line, path in other.before_kill.items() if line not in lines(read(path))}
        yield
        assert disk - may_remove <= self.disk(), "text on disk was overwritten"
        assert typed <= self.typed() | (self.disk() if may_save_typing else set()), "typing was lost, or saved unasked"
        for warning in session.warnings[warned:]:
            assert any(name in warning for name in waiting), f"a false alarm: {warning}"

    def step(self, session):
        session.notes += self.loop.run_until_complete(session.files.external_changes())

    @rule(who=SESSIONS, name=NAMES)
    def agent_edits(self, who, name):
        session, line = self.sessions[who], self.new_line("agent")
        with self.agent_acts(session), suppress(ToolError):
            self.step(session)
            edit = session.files.edit(self.root / name, lambda content: f"{content.plain if content else ''}{line}\n")
            self.loop.run_until_complete(edit)
            session.waiting[line] = (name, len(session.warnings), len(session.notes))
            session.written[line] = self.root / name

    @rule(who=SESSIONS, name=NAMES, new_name=st.none() | NAMES)
    def agent_moves_or_deletes(self, who, name, new_name):
        session, path = self.sessions[who], self.root / name
        self.step(session)
        document = self.editor.documents.get(path)
        gone = set() if new_name else lines(read(path))
        held = lines(document.text) if document and document.is_modified else set()
        with self.agent_acts(session, may_remove=gone), suppress(ToolError):
            self.loop.run_until_complete(moving.relocate(session.files, path, new_name and self.root / new_name))
            for other in self.sessions.values():
                other.waiting = {line: value for line, value in other.waiting.items() if line not in held}

    @rule(who=SESSIONS, decision=st.sampled_from([None, "allow", "deny"]))
    def a_command_runs_or_the_turn_ends(self, who, decision):
        async def ask(_):
            return Answer(decision)

        session = self.sessions[who]
        self.editor.saved_on_request.clear()
        with self.agent_acts(session, may_save_typing=decision == "allow"):
            session.notes += self.loop.run_until_complete(session.files.saving.before_disk_use(decision and ask))
            warnings = list(session.warnings)
            self.step(session)
        assert set(self.editor.saved_on_request) <= set(session.written.values()), "another session's edit was saved"
        self.note_what_is_on_disk()
        for line, (name, warned, noted) in session.waiting.items():
            assert any(name in text for text in warnings[warned:]), f"the user was not told about {line}"
            told = (name in text and "is not on disk" in text for text in session.notes[noted:])
            assert any(told), f"the model was not told about {line}"

    @rule(name=NAMES)
    def user_types(self, name):
        path = self.root / name
        self.editor.change(path, f"{self.new_line('user')}\n{self.editor.open(path).text}")

    @rule(name=NAMES, action=st.sampled_from(["open", "save", "save", "reload", "close"]))
    def user_acts(self, name, action):
        document = self.editor.documents.get(path := self.root / name)
        possible = {"save": document and document.is_modified, "reload": document and path.exists()}
        if possible.get(action, True):
            getattr(self.editor, action)(path)

    @rule(name=NAMES)
    def a_checkout_replaces(self, name):
        (self.root / name).write_bytes(f"{self.new_line('branch')}\n".encode())

    @rule(name=NAMES, new_name=st.none() | NAMES)
    def a_program_moves_or_deletes(self, name, new_name):
        with suppress(FileNotFoundError):
            if new_name:
                (self.root / name).replace(self.root / new_name)
            else:
                (self.root / name).unlink()

    @rule()
    def kill_the_server(self):
        self.workspace = self.editor.connect(self.root)
        for session in self.sessions.values():
            session.files = SessionFiles(
                self.workspace, session, lambda: None, Snapshots(session.folder), Commits(dict)
            )
            session.before_kill = dict(session.written)

    @rule()
    def restart_the_editor_without_its_buffers(self):
        self.editor.documents.clear()
        self.kill_the_server()

    @invariant()
    def note_what_is_on_disk(self):
        disk = self.disk()
        for session in self.sessions.values():
            session.waiting = {line: value for line, value in session.waiting.items() if line not in disk}

    @invariant()
    def each_buffer_is_in_its_true_state(self):
        for path, document in self.editor.documents.items():
            if document.text == (read(path) or ""):
                document.base = read(path)
            states = ("clean", "dirty") if document.base == read(path) else ("behind", "conflict")
            if document.is_known:
                assert self.workspace.buffer_state(path).state == states[document.is_modified]


@pytest.fixture
def no_threads(monkeypatch):
    """The virtual clock would run ahead of a real thread. Nothing here outlives a power cut, either."""

    async def run_inline(work, *arguments, **_):
        await anyio.lowlevel.checkpoint()
        return work(*arguments)

    monkeypatch.setattr(anyio.to_thread, "run_sync", run_inline)
    monkeypatch.setattr(os, "fsync", lambda _: None)


@pytest.mark.usefixtures("no_threads")
def test_an_edit_is_on_disk_or_both_the_user_and_the_model_are_told():
    run_state_machine_as_test(Machine, settings=settings(max_examples=100, stateful_step_count=30))
