"""Builds a session from its spec, bottom up, so that no part is handed a half-built one."""

import itertools
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import replace
from functools import partial

import anyio
from anyio.abc import TaskGroup

from zagent_lsp.agent.approvals import Approvals
from zagent_lsp.agent.attachments import Attacher
from zagent_lsp.agent.checkpoints import Checkpoints
from zagent_lsp.agent.commands import Commands
from zagent_lsp.agent.context_builder import ContextBuilder
from zagent_lsp.agent.engine_host import EngineHost
from zagent_lsp.agent.extensions import Extensions
from zagent_lsp.agent.handle import Handle
from zagent_lsp.agent.inbox import Inbox
from zagent_lsp.agent.inline import InlineRunner
from zagent_lsp.agent.intake import Intake
from zagent_lsp.agent.model_call import ModelCaller
from zagent_lsp.agent.model_client import ModelClient
from zagent_lsp.agent.options import SessionOptions
from zagent_lsp.agent.parts import SessionParts
from zagent_lsp.agent.preparation import TurnPreparer
from zagent_lsp.agent.recorder import Recorder, spawner
from zagent_lsp.agent.restrictions import Restrictions
from zagent_lsp.agent.reverter import Reverter
from zagent_lsp.agent.review import SessionReview
from zagent_lsp.agent.session import Session
from zagent_lsp.agent.subagents.agent_tool import Subagents
from zagent_lsp.agent.subagents.spec import SubagentSpec
from zagent_lsp.agent.tasks import TaskTable
from zagent_lsp.agent.tool_call import ToolEnvironment
from zagent_lsp.agent.tool_runner import ToolRunner
from zagent_lsp.agent.user_command import UserCommands
from zagent_lsp.api.bus import Bus
from zagent_lsp.api.events import Event, SessionEnded
from zagent_lsp.app.agent_models import find_model
from zagent_lsp.app.config_loader import ConfigLoader
from zagent_lsp.app.features import Features
from zagent_lsp.app.services import Services
from zagent_lsp.app.spec import Parent, SessionSpec
from zagent_lsp.app.trust_prompt import ProjectTrustPrompt
from zagent_lsp.context.engine import ContextEngine
from zagent_lsp.context.instructions import Instructions
from zagent_lsp.context.meter import TokenMeter
from zagent_lsp.history.entries import SettingsEntry
from zagent_lsp.history.history import History
from zagent_lsp.history.store import is_inline
from zagent_lsp.hooks.runner import HookEnvironment, Hooks
from zagent_lsp.inline.editor import FileInlineEditor
from zagent_lsp.permissions.grants import Grants
from zagent_lsp.process.system import find_program
from zagent_lsp.transcript.transcript import Transcript
from zagent_lsp.workspace.changes.command_changes import CommandChanges
from zagent_lsp.workspace.changes.commits import Commits
from zagent_lsp.workspace.changes.review import Review
from zagent_lsp.workspace.changes.store import Snapshots
from zagent_lsp.workspace.files import SessionFiles


@asynccontextmanager
async def build_session(spec: SessionSpec, services: Services, history: History, bus: Bus) -> AsyncIterator[Session]:
    """Everything that the session starts has ended when this is left, and its log is closed."""
    try:
        async with anyio.create_task_group() as group:
            session = Session(_build_parts(spec, services, history, bus, group))
            group.start_soon(bus.pump)
            session.start(spec.source)
            try:
                yield session
            finally:
                with anyio.CancelScope(shield=True):
                    await session.end()
                group.cancel_scope.cancel()
    finally:
        history.close()
        bus.publish(SessionEnded())
        services.collect_garbage_soon()


def _build_parts(spec: SessionSpec, services: Services, history: History, bus: Bus, group: TaskGroup) -> SessionParts:
    parent, subagent = spec.parent, spec.subagent
    agent_name = subagent.agent.name if subagent else None

    # The log, and what waits or runs in the background.
    recorder = Recorder(history, bus, parent.recorder if parent else None)
    transcript = Transcript(recorder.session_id, spec.cwd, history, bus)
    spawn = spawner(group, recorder)
    inbox = Inbox(history, bus)
    tasks = TaskTable(history, inbox, spawn)

    # The settings and the model, and the handle through which tools see them.
    grants = parent.grants if parent else Grants(services.dirs, spec.cwd)
    config = ConfigLoader(services, spec, recorder, grants)
    options = SessionOptions(recorder, config, parent.options if parent else None)
    meter = TokenMeter(services.tokenizer)
    models = ModelClient(services.providers, config, options, recorder, meter)
    restrictions = Restrictions(subagent.restrictions if subagent else ())
    parent_handle = parent.handle if parent else None
    handle = Handle(spec.cwd, tasks, parent_handle, recorder, config, options, models, restrictions, spawn)

    # Files, hooks and permissions.
    files = SessionFiles(
        services.workspace,
        handle,
        ripgrep=lambda: find_program("rg", config.system_environment),
        snapshots=parent.files.snapshots if parent else Snapshots(handle.folder, services.expiry().make_room),
        commits=Commits(lambda: config.system_environment),
        parent=parent.files if parent else None,
    )
    watch = CommandChanges(services.watcher, files, parent.watch if parent else None)
    hooks = Hooks(
        lambda: config.configuration.hooks,
        handle,
        _hook_environment(spec, services, recorder, config, watch, agent_name),
    )
    approvals = Approvals(
        handle, recorder, options, restrictions, hooks, grants, services.approver, services.question_support, agent_name
    )

    # The extensions, which bring all tools and context.
    running = parent.running_subagents if parent else set()
    as_parent = Parent(
        handle=handle,
        recorder=recorder,
        options=options,
        files=files,
        watch=watch,
        grants=grants,
        exports=config.exports,
        running_subagents=running,
    )
    open_child = partial(_open_child, spec, services, as_parent)
    subagents = Subagents(
        handle,
        options,
        inbox,
        restrictions,
        spec.project.library,
        config.report,
        partial(find_model, services),
        open_child,
        running,
    )
    features = Features(services, spec, history, config, options, handle, files, watch, subagents, approvals)
    extensions = Extensions(handle, list if is_inline(handle.id) else features.enabled, restrictions.permanent)
    context = ContextBuilder(handle, recorder, extensions, models, hooks)
    engine = ContextEngine(EngineHost(handle, recorder, models, extensions, context), meter)

    # The stages of a turn.
    trust = ProjectTrustPrompt(services, spec, recorder, approvals, spawn)
    start_source = None if subagent else spec.source
    preparer = TurnPreparer(recorder, config, trust, options, models, extensions, hooks, context, engine, start_source)
    reverter = Reverter(handle, recorder, files)
    checkpoints = Checkpoints(recorder, inbox, tasks, files, extensions, engine, watch, reverter)
    review = SessionReview(handle, recorder, files, Review(files, history.state.file_events), watch, reverter)
    commands = Commands(handle, history, options, models, files, extensions, context, engine, checkpoints, review)
    attacher = Attacher(handle, files, approvals, extensions)
    instructions = partial(Instructions, services.dirs, tuple, lambda: config.configuration.instruction_excludes)
    return SessionParts(
        recorder=recorder,
        transcript=transcript,
        inbox=inbox,
        tasks=tasks,
        grants=grants,
        options=options,
        models=models,
        restrictions=restrictions,
        handle=handle,
        files=files,
        watch=watch,
        hooks=hooks,
        extensions=extensions,
        context=context,
        engine=engine,
        preparer=preparer,
        checkpoints=checkpoints,
        review=review,
        commands=commands,
        user_commands=UserCommands(
            handle, recorder, files, watch, engine, lambda: services.login_path.add_to(config.command_shell())
        ),
        intake=Intake(handle, recorder, models, files, hooks, extensions, context, engine, commands, attacher),
        model_caller=ModelCaller(handle, recorder, models, extensions, context, engine),
        tool_runner=ToolRunner(
            ToolEnvironment(handle, recorder, models, files, watch, hooks, approvals, extensions), engine
        ),
        inline=InlineRunner(handle, recorder, models, files, hooks, instructions, FileInlineEditor(files)),
        max_steps=subagent.agent.max_steps if subagent else None,
    )


def _hook_environment(
    spec: SessionSpec,
    services: Services,
    recorder: Recorder,
    config: ConfigLoader,
    watch: CommandChanges,
    agent_name: str | None,
) -> HookEnvironment:
    return HookEnvironment(
        shell=lambda: config.shell().program(),
        environment=lambda in_project: config.shell().project_environment(in_project),
        project=spec.project.root,
        transcript=recorder.history.path,
        root_session_id=recorder.root.session_id,
        agent_name=agent_name,
        matches=lambda rule, tool_name, access: config.current.policy.touches([rule], tool_name, access),
        watch=watch,
        mcp_names=services.mcp_servers.plain_names,
        exports=config.exports,
    )


def _open_child(
    spec: SessionSpec, services: Services, parent: Parent, subagent: SubagentSpec, listen: Callable[[Event], None]
) -> AbstractAsyncContextManager[Session]:
    history = services.store.create_child(parent.handle.folder, spec.cwd, parent.handle.id)
    history.append(SettingsEntry(subagent.model, origin="user"))
    bus = Bus(history.path.stem, listen, itertools.count(1))
    return build_session(replace(spec, source="startup", parent=parent, subagent=subagent), services, history, bus)
