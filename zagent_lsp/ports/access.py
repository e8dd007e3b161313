"""What a tool call asks for, in the terms that permissions judge, and the user who has the last word."""

from pathlib import Path
from typing import Protocol

from zagent_lsp.api.events import ChoiceQuestion, Decision, PermissionRequested, Risk
from zagent_lsp.api.transcript import ChoiceAnswer
from zagent_lsp.base.value import Value
from zagent_lsp.ports.reads import ReadPolicy
from zagent_lsp.process.mounts import GuardedPaths


class NoAccess(Value):
    """Touches only the session's own state."""

    subject: str = ""
    """The skill or the agent type, for rules such as `Agent(explore)`."""
    aliases: tuple[str, ...] = ()
    """Its other names, which rules match too."""


class Reads(Value):
    paths: tuple[Path, ...]
    """Absolute, with links not yet resolved."""


class Edits(Value):
    paths: tuple[Path, ...]
    """Absolute, with links not yet resolved."""
    counts_as: tuple[str, ...] = ()
    """Other tools whose work the call does, as a patch that deletes does Delete's. Their rules hold for it too."""
    moves: tuple[tuple[Path, Path], ...] = ()
    """The old and the new path of each file or folder that it moves."""


class RunsCommand(Value):
    command: str
    sandboxed: bool = False
    unconfined: bool = False
    """The sandbox is on, and cannot start."""
    cwd: Path | None = None
    """Where it starts, if not in the session's folder. Absolute, with links resolved."""
    system_only: bool = False
    """It will run with none of the project's folders on PATH."""


class Fetches(Value):
    url: str


class CallsMcp(Value):
    server: str
    read_only: bool = False
    """The server's own claim."""


class Remembers(Value):
    """Changes stored memory."""

    user_scope: bool


Access = NoAccess | Reads | Edits | RunsCommand | Fetches | CallsMcp | Remembers


class Answer(Value):
    decision: Decision
    feedback: str | None = None
    exclude: tuple[str, ...] = ()
    """The `path` of each of the question's diffs that is left out."""
    answers: tuple[ChoiceAnswer, ...] = ()
    """One for each of the model's questions."""
    plan: str | None = None
    """The plan's whole text, as the user has it now."""


class Unanswered(Answer):
    """A denial that is not the user's. Its feedback says why nobody answered."""


class Approver(Protocol):
    async def ask(self, request: PermissionRequested) -> Answer:
        """Waits for as long as the user takes. A dismissal or an error is a denial.

        Cancelling withdraws the question. An answer that was taken before that is still returned.
        """


class QuestionSupport(Value):
    """What a front end can ask in one session, besides permission for one call."""

    batches: bool = False
    """Several edits as one question, and the answer `allowTurn`."""
    choices: bool = False
    """The model's own questions."""


class SessionGrants(Protocol):
    """What the user has allowed at a prompt, and can list and revoke."""

    for_session: tuple[str, ...]

    async def add(self, suggested_rule: str, *, always: bool) -> None: ...


class Policy(Protocol):
    """The rules in force, for tools that meet paths or addresses as they go."""

    @property
    def reads(self) -> ReadPolicy:
        """What may be sent to the model of a file that no call has named."""

    @property
    def grants(self) -> SessionGrants: ...

    def hides(self, tool_name: str) -> bool:
        """A deny rule names the whole tool."""

    def names_host(self, host: str) -> bool:
        """An allow rule names exactly this host."""

    def is_read_only(self, access: RunsCommand) -> bool:
        """Every program in the command is on the read-only list, and the project has none of the same name."""

    def writes_nothing(self, access: RunsCommand) -> bool:
        """It is read-only, and redirects to no file."""

    def guarded_paths(self) -> GuardedPaths:
        """What a sandbox must hide or keep read-only. It walks the disk: call it in a thread."""


class ApprovalRequest(Value):
    """A question that a tool puts to the user, apart from the permission to run."""

    tool_name: str
    title: str
    reason: str
    input: dict[str, object]
    risk: Risk = "medium"
    diff: str | None = None
    suggested_rule: str | None = None
    routine: bool = False
    """The reason only repeats the title or the command."""
    tool_call_ids: tuple[str, ...] = ()
    can_exclude: bool = False
    can_allow_turn: bool = False
    questions: tuple[ChoiceQuestion, ...] = ()
