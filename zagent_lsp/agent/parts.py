"""The parts of one session, as `build_session` hands them to the session and its turns."""

from dataclasses import dataclass

from zagent_lsp.agent.checkpoints import Checkpoints
from zagent_lsp.agent.commands import Commands
from zagent_lsp.agent.context_builder import ContextBuilder
from zagent_lsp.agent.extensions import Extensions
from zagent_lsp.agent.handle import Handle
from zagent_lsp.agent.inbox import Inbox
from zagent_lsp.agent.inline import InlineRunner
from zagent_lsp.agent.intake import Intake
from zagent_lsp.agent.model_call import ModelCaller
from zagent_lsp.agent.model_client import ModelClient
from zagent_lsp.agent.options import SessionOptions
from zagent_lsp.agent.preparation import TurnPreparer
from zagent_lsp.agent.recorder import Recorder
from zagent_lsp.agent.restrictions import Restrictions
from zagent_lsp.agent.review import SessionReview
from zagent_lsp.agent.tasks import TaskTable
from zagent_lsp.agent.tool_runner import ToolRunner
from zagent_lsp.agent.user_command import UserCommands
from zagent_lsp.context.engine import ContextEngine
from zagent_lsp.hooks.runner import Hooks
from zagent_lsp.permissions.grants import Grants
from zagent_lsp.ports.changes import Watch
from zagent_lsp.ports.files import Files
from zagent_lsp.transcript.transcript import Transcript


@dataclass(frozen=True, slots=True, kw_only=True)
class SessionParts:
    """Listed bottom up: a part knows only parts before it, and none knows this class."""

    recorder: Recorder
    transcript: Transcript
    inbox: Inbox
    tasks: TaskTable
    grants: Grants
    options: SessionOptions
    models: ModelClient
    restrictions: Restrictions
    handle: Handle
    files: Files
    watch: Watch
    hooks: Hooks
    extensions: Extensions
    context: ContextBuilder
    engine: ContextEngine
    preparer: TurnPreparer
    checkpoints: Checkpoints
    review: SessionReview
    commands: Commands
    user_commands: UserCommands
    intake: Intake
    model_caller: ModelCaller
    tool_runner: ToolRunner
    inline: InlineRunner
    max_steps: int | None
    """A subagent's own limit for its turn."""
