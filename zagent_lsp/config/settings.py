"""The settings, typed, after all layers are merged. Field names are the keys that users write."""

from pathlib import Path
from typing import Annotated, Any, Literal, dataclass_transform

from msgspec import Meta, Struct, field

from zagent_lsp.base.messages import Effort, Mode
from zagent_lsp.base.value import Value
from zagent_lsp.config.scripts import Fingerprints

Count = Annotated[int, Meta(ge=1)]
Seconds = Annotated[float, Meta(gt=0)]
Variables = tuple[tuple[str, str], ...]


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Table(Struct, frozen=True):
    """A table of the settings file."""


class Timeouts(Table):
    connect: Seconds = 15
    first_byte: Seconds = 300
    idle: Seconds = 120


class ModelSettings(Table):
    name: str | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    api: Literal["chat", "responses", "anthropic"] | None = None
    window: Count | None = None
    max_output_tokens: Count | None = None
    reasoning_effort: Effort | None = None
    images: bool | None = None
    tool_calls: Literal["auto", "native", "text"] = "auto"
    max_retries: Annotated[int, Meta(ge=0)] = 5
    ca_file: str | None = None
    proxy: str | None = None
    headers: dict[str, str] = field(default_factory=dict)
    extra_body: dict[str, Any] = field(default_factory=dict)
    timeouts: Timeouts = Timeouts()


class ContextSettings(Table):
    window: Count | None = None
    max_output_tokens: Count | None = None
    compact_threshold: Annotated[float, Meta(gt=0, le=1)] = 0.8
    min_retain_rounds: Annotated[int, Meta(ge=0)] = 10
    summary_timeout: Seconds = 120
    max_attempts: Count = 3
    microcompact: bool = True
    background: bool = True


class EditSettings(Table):
    via: Literal["auto", "editor"] = "auto"
    save: Literal["auto", "always", "never"] = "auto"


class SnapshotSettings(Table):
    commands: bool = True
    max_mb: Annotated[float, Meta(gt=0)] = 2000
    keep_days: Annotated[float, Meta(gt=0)] = 30


class ToolSettings(Table):
    max_concurrency: Count = 8
    max_steps: Count = 500
    edit_format: Literal["auto", "replace", "patch"] = "auto"


class ShellSettings(Table):
    program: str | None = None
    env: dict[str, str] = field(default_factory=dict)
    pass_env: tuple[str, ...] = ()
    max_output_mb: Annotated[float, Meta(gt=0)] = 10


class SandboxSettings(Table):
    enabled: bool = False
    network: bool = False
    writable: tuple[str, ...] = ()


class Features(Table):
    subagent: bool = True
    memory: bool = True
    skill: bool = True
    mcp: bool = True


class MemorySettings(Table):
    use: bool = True
    write: bool = True


class Settings(Table):
    """All but rules, hooks and MCP servers, which keep their sources and stand in `Configuration`."""

    model: str | None = None
    summary_model: str | None = None
    subagent_model: str | None = None
    reasoning_effort: Effort | None = None
    mode: Mode = "default"
    output_style: str = "concise"
    models: dict[str, ModelSettings] = field(default_factory=dict)
    context: ContextSettings = ContextSettings()
    edits: EditSettings = EditSettings()
    snapshots: SnapshotSettings = SnapshotSettings()
    tools: ToolSettings = ToolSettings()
    shell: ShellSettings = ShellSettings()
    sandbox: SandboxSettings = SandboxSettings()
    features: Features = Features()
    memory: MemorySettings = MemorySettings()


class Problem(Value):
    """A fault in something that the user wrote. The rest of it still applies."""

    source: str
    """A file's path, or "environment" or "editor settings"."""
    message: str
    line: int | None = None
    """Counted from 1."""
    minor: bool = False
    """Something of another tool's that has no meaning here. `doctor` and diagnostics name it; a session does not."""

    def __str__(self) -> str:
        return f"{self.source}{f':{self.line}' if self.line else ''}: {self.message}"


class RuleSetting(Value):
    effect: Literal["allow", "ask", "deny"]
    text: str
    source: str
    base: Path
    """What a path that starts with one slash is relative to."""
    line: int | None = None
    stands_for: str = ""
    """What could not be read, where this rule asks in its place."""


class HookSetting(Value):
    event: str
    matcher: str
    command: str
    source: str
    args: tuple[str, ...] | None = None
    timeout: float | None = None
    background: bool = False
    condition: str | None = None
    """The `if` field: a permission rule that the call must match."""
    line: int | None = None
    broken: str = ""
    """Why it cannot run. It still counts as a hook that failed, so that a broken guard asks."""
    in_project: bool = False
    scripts: Fingerprints = ()
    """Those of the project that it names, as they were trusted."""
    plugin_env: Variables = ()
    """The variables that name its plugin's folders and options."""

    @property
    def command_line(self) -> tuple[str, ...]:
        return (self.command, *(self.args or ()))


class OAuthSetting(Value):
    """For a server that does not register clients by itself, or whose scopes the user wants to choose."""

    client_id: str = ""
    client_secret: str = ""
    issuer: str = ""
    callback_port: int | None = None
    scopes: tuple[str, ...] = ()


class McpServerSetting(Value):
    """One MCP server. Variables are already expanded."""

    name: str
    source: str
    transport: Literal["stdio", "http", "sse"] = "stdio"
    command: str = ""
    args: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    timeout: float | None = None
    """Seconds for one call."""
    in_project: bool = False
    oauth: OAuthSetting = OAuthSetting()
    plugin_env: Variables = ()
    """The variables that name its plugin's folders."""


class Plugin(Value):
    """A Claude Code plugin that is installed and turned on. Its hooks and servers stand with all the others."""

    id: str
    name: str
    root: Path
    skills: tuple[Path, ...]
    commands: tuple[Path, ...]
    agents: tuple[Path, ...]
    variables: Variables
    """What `${NAME}` stands for in its files."""


class Exclusion(Value):
    """A glob for instruction files that are not to be loaded."""

    pattern: str
    in_project: bool
    """Then it does not cover the user's own files."""


class TrustRequest(Value):
    """What a project asks for and has not been granted."""

    root: Path
    digests: tuple[tuple[Path, str], ...]
    """Each with its owner: the project, or Claude Code's folder for the user's files and plugins."""
    items: tuple[str, ...]
    """One line for each thing that would run or change."""
    names_model: bool


class Configuration(Value):
    """What is in force in one project. Nothing that awaits trust is part of it."""

    settings: Settings = Settings()
    rules: tuple[RuleSetting, ...] = ()
    hooks: tuple[HookSetting, ...] = ()
    mcp_servers: tuple[McpServerSetting, ...] = ()
    problems: tuple[Problem, ...] = ()
    origins: dict[str, str] = field(default_factory=dict)
    """The source of each dotted key that is not a default."""
    untrusted: TrustRequest | None = None
    trusted: tuple[str, ...] = ()
    """What is in force only because the user trusts it."""
    files: tuple[Path, ...] = ()
    """Every file that was looked for, so that a change can be noticed."""
    plugins: tuple[Plugin, ...] = ()
    skill_overrides: dict[str, str] = field(default_factory=dict)
    """Claude Code's, by skill: "on", "name-only", "user-invocable-only" or "off"."""
    instruction_excludes: tuple[Exclusion, ...] = ()
