"""The parts of one live session, as its turn, its tools and its context engine see them. It holds no policy."""

import logging
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import anyio
from anyio.abc import TaskGroup
from msgspec.structs import replace

from zagent_lsp.agent.inbox import SUBAGENT_TASK, Inbox
from zagent_lsp.agent.tasks import TaskTable
from zagent_lsp.agent.turn_config import CONVERSATION_TOOLS, Restriction, Supplier, TurnConfig
from zagent_lsp.agent.warm_up import WarmUp
from zagent_lsp.api import events
from zagent_lsp.api.bus import Bus
from zagent_lsp.base.errors import UserError
from zagent_lsp.base.messages import NO_USAGE, Mode, SystemMessage, SystemPart, ToolSpec, Usage, UserMessage
from zagent_lsp.base.text import clean_text as clean
from zagent_lsp.config.settings import Settings
from zagent_lsp.context.budget import Budget
from zagent_lsp.context.engine import ContextEngine
from zagent_lsp.context.sections import changes, in_order, is_for_text_mode
from zagent_lsp.history import entries as log
from zagent_lsp.history.history import History
from zagent_lsp.history.store import session_folder
from zagent_lsp.hooks.outcome import HookResult
from zagent_lsp.permissions.policy import PermissionPolicy
from zagent_lsp.ports.extension import AgentType, Extension, Note, Section
from zagent_lsp.ports.facts import Fact, FileChange, SkillUse
from zagent_lsp.ports.files import Files
from zagent_lsp.ports.model import Limits, Model, ModelError, ModelListener, ModelRequest
from zagent_lsp.ports.tool import Tool

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class SubagentContext:
    """What makes a session a subagent."""

    parent: "SessionCore"
    agent: AgentType
    task_id: str
    root_turn_id: str | None
    """The turn whose checkpoint its edits belong to."""
    restrictions: Sequence[Restriction]


class SessionCore:
    def __init__(
        self,
        history: History,
        cwd: Path,
        bus: Bus,
        group: TaskGroup,
        supply: Callable[["SessionCore"], Supplier],
        subagent: SubagentContext | None = None,
    ) -> None:
        self.id = history.path.stem
        self.history, self.cwd, self.bus, self.subagent = history, cwd, bus, subagent
        self.root: SessionCore = subagent.parent.root if subagent else self
        self.depth: int = subagent.parent.depth + 1 if subagent else 0
        self.folder = session_folder(self.root.history.path)
        self.inbox = Inbox(history, bus)
        self.tasks = TaskTable(history, self.inbox, self.spawn)
        self.model: Model | None = None
        self.limits = Limits()
        self.tools: dict[str, Tool] = {}
        self.specs: tuple[ToolSpec, ...] = ()
        self.restrictions: list[Restriction] = []
        self.lift_skill_restrictions()
        self.turn_usage = NO_USAGE
        self.asking = anyio.Lock()
        self._group = group
        self._sections: dict[Extension, Sequence[Section]] = {}
        self._started: TurnConfig | None = None
        history.trace = bus
        self.supplier = supply(self)
        self.kit = self.supplier.kit()
        self._announced = events.SessionConfigured(self.mode, self.model_name)
        self.warm_up = WarmUp()
        self.engine = ContextEngine(self, self.supplier.tokenizer)

    @property
    def settings(self) -> Settings:
        return self.kit.settings

    @property
    def policy(self) -> PermissionPolicy:
        return self.kit.policy

    @property
    def files(self) -> Files:
        return self.supplier.files

    @property
    def mode(self) -> Mode:
        return self.root.history.state.mode or self.root.settings.mode

    @property
    def model_name(self) -> str | None:
        return self.history.state.model or self.settings.model

    @property
    def budget(self) -> Budget:
        learnt = self.root.history.state.windows.get(self.model.name) if self.model else None
        return Budget.of(self.settings.context, self.limits, learnt)

    @property
    def window(self) -> int:
        return self.budget.window

    @property
    def accepts_images(self) -> bool:
        return self.limits.images

    def publish(self, payload: events.Payload) -> None:
        self.bus.publish(payload)

    def record(self, fact: Fact) -> None:
        self.history.append(log.FactEntry(fact, origin="tool"))
        if isinstance(fact, FileChange) and self.subagent:
            self.root.history.append(log.FactEntry(fact, origin="subagent", turn_id=self.subagent.root_turn_id))
        if isinstance(fact, SkillUse) and (fact.allowed is not None or fact.denied):
            self.restrictions.append(Restriction(f"the skill {fact.name}", fact.allowed, fact.denied))

    def lift_skill_restrictions(self) -> None:
        self.restrictions = list(self.subagent.restrictions if self.subagent else ())

    def tell(self, notes: Iterable[Note]) -> list[str]:
        """Adds notes at the tail of the view, and returns their ids."""
        entries = (log.NoteEntry(note.name, clean(note.text), note.images, origin=note.origin) for note in notes)
        return [self._add_note(entry) for entry in entries]

    async def file_change_notes(self) -> list[Note]:
        """What has changed, unseen by the model, in the files that it knows."""
        return [Note("file changes", text, "editor") for text in await self.files.external_changes()]

    def tell_hook_context(self, event: str, outcome: HookResult) -> list[str]:
        return self.tell(Note(f"{event} hook", text, "hook") for text in outcome.context)

    def spawn(self, work: Callable[[], Awaitable[None]]) -> None:
        async def guarded() -> None:
            try:
                await work()
            except Exception as error:
                self.warn_of(error, "Background work failed")

        self._group.start_soon(guarded)

    def warn_of(self, error: Exception, what: str) -> None:
        if not isinstance(error, UserError | ModelError):
            logger.error(what, exc_info=error)
        self.publish(events.Warned(clean(f"{what}: {error or type(error).__name__}")))

    def spend(self, usage: Usage) -> None:
        """For a model call that leaves no entry of its own."""
        self.history.append(log.SpendEntry(usage, origin="system"))
        self.count_usage(usage)

    def count_usage(self, usage: Usage) -> None:
        self.turn_usage += usage
        if self.subagent:
            self.subagent.parent.spend(usage)

    def configure(self, model: str | None = None, mode: Mode | None = None) -> None:
        self.history.append(log.SettingsEntry(model, mode, origin="user"))
        self._announce_choices()

    def learn_window(self, window: int) -> None:
        if self.model and 0 < window < self.window:
            self.root.history.append(log.WindowEntry(self.model.name, window, origin="system"))
            notice = f"{self.model.name} takes only about {window:,} tokens; that is now the window."
            self.publish(events.Warned(notice))

    async def connect(self) -> Model:
        """The session's model. Raises `UserError` if none is set up."""
        model = await self.supplier.model(self.model_name, self.settings)
        if model is not self.model and (setup := self.history.state.setup):
            model.adopt(setup.profile)
        self.limits = await model.limits()
        if model is not self.model and not self.subagent:
            for notice in model.notices:
                self.publish(events.Warned(notice))
        self.model = model
        self.engine.meter.serve(model.source)
        return model

    async def try_to_connect(self) -> None:
        """For what can do without a model. The next prompt will say what is wrong."""
        with suppress(UserError, ModelError):
            await self.connect()

    async def summary_model(self) -> Model:
        name = self.settings.summary_model
        return await (self.supplier.model(name, self.settings) if name else self.connect())

    async def consult(self, instructions: str, text: str) -> str:
        messages = (SystemMessage((SystemPart(instructions),)), UserMessage(text))
        reply = await (await self.summary_model()).complete(ModelRequest(messages, (), "memory"), ModelListener())
        if reply.usage:
            self.spend(reply.usage)
        if reply.cut_off:
            raise ModelError("fatal", "The reply was cut off by the output limit.")
        return reply.message.text

    def reload(self) -> None:
        self.kit = self.supplier.kit()
        if self.kit is not self._started:
            self._started = self.kit
            self.supplier.report_problems()
            if self._announced != events.SessionConfigured(self.mode, self.model_name):
                self._announce_choices()
            for extension in self.kit.extensions:
                extension.start(self)

    async def equip(self) -> None:
        """Takes up changed settings, and settles the tools for one turn."""
        self.reload()
        for extension in self.kit.extensions:
            await extension.prepare(self)
        offered = (tool for extension in self.kit.extensions for tool in extension.tools(self))
        self.tools = {tool.spec.name: tool for tool in offered if self._offers(tool.spec.name)}
        specs = () if self.limits.text_mode else tuple(tool.spec for tool in self.tools.values())
        if specs != self.specs:
            self.specs = specs

    async def snapshot(self) -> tuple[Section, ...]:
        self._sections = {extension: await extension.sections(self) for extension in self.kit.extensions}
        return self._ordered_sections()

    async def refresh_sections(self, *, new_turn: bool) -> None:
        """Logs the snapshot while nothing has been sent; from then on, a change goes to the tail."""
        if self._needs_snapshot():
            sections = await self.snapshot()
            # A prompt may have entered meanwhile, with a snapshot of its own.
            if sections != self.history.view.sections and self._needs_snapshot():
                self.history.append(log.ContextEntry(sections, origin="system"))
            return
        known, self._sections = self._sections, {}
        for extension in self.kit.extensions:
            due = extension not in known or extension.refresh == "step" or (new_turn and extension.refresh == "turn")
            self._sections[extension] = await extension.sections(self) if due else known[extension]
        for entry in changes(self.history.view.told, self._ordered_sections(), complete=new_turn):
            self._add_note(entry)

    async def after_compaction(self) -> Sequence[str]:
        self.cross_boundary()
        return await self.run_start_hooks("compact")

    def cross_boundary(self) -> None:
        for extension in self.kit.extensions:
            extension.on_boundary()

    async def run_start_hooks(self, source: str) -> Sequence[str]:
        return self.tell_hook_context("SessionStart", await self.kit.hooks.session_start(source))

    async def stop_subagents(self) -> None:
        """Background commands, such as a dev server, are left running."""
        for task in self.tasks.running():
            if task.id.startswith(SUBAGENT_TASK):
                await task.stop()

    def _needs_snapshot(self) -> bool:
        view = self.history.view
        if not view.sections or is_for_text_mode(view.sections) != self.limits.text_mode:
            return True
        return view.is_blank and not self.warm_up.has_warmed(self.model)

    def _announce_choices(self) -> None:
        self._announced = events.SessionConfigured(self.mode, self.model_name)
        self.publish(self._announced)

    def _ordered_sections(self) -> tuple[Section, ...]:
        sections = (section for each in self._sections.values() for section in each)
        return in_order(replace(section, name=clean(section.name), text=clean(section.text)) for section in sections)

    def _add_note(self, entry: log.NoteEntry) -> str:
        entry = self.history.append(entry)
        self.publish(events.ContextAdded(entry.name, entry.origin or "system", entry.text))
        return entry.id

    def _offers(self, name: str) -> bool:
        return not self.policy.hides(name) and all(
            name not in each.denied
            and (each.allowed is None or name in CONVERSATION_TOOLS or self.policy.names_tool(each.allowed, name))
            for each in (self.subagent.restrictions if self.subagent else ())
        )
