"""A tool, in two phases: `plan` says what a call would do and does nothing; the `Action` it returns does it."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, Protocol, TypeVar, dataclass_transform, get_args

import msgspec

from zagent_lsp.base.errors import UserError
from zagent_lsp.base.messages import Image, ToolSpec
from zagent_lsp.base.value import Value
from zagent_lsp.ports.access import Access, NoAccess
from zagent_lsp.ports.edits import FileEdit
from zagent_lsp.ports.files import Ask
from zagent_lsp.ports.session import SessionHandle


class ToolError(UserError):
    """A call that cannot be carried out. The message becomes its result, so write it for the model to act on."""


class ToolResult(Value):
    text: str
    is_error: bool = False
    images: tuple[Image, ...] = ()
    diff: str | None = None
    """For the user; the model is not sent it."""
    response: dict[str, Any] | None = None
    """Fields for a hook's `tool_response`."""


class Traits(Value):
    """What the scheduler knows of a call. The defaults describe an unknown tool, which runs alone."""

    read_only: bool = False
    destructive: bool = False
    concurrent_safe: bool = False
    side_effect_scope: Literal["none", "paths", "workspace", "external"] = "external"
    paths: tuple[Path, ...] = ()
    """The real paths that it reads or writes; a folder stands for all below it."""
    dependencies: tuple[str, ...] = ()
    """Ids of calls that must end first, besides those that the scheduler derives."""

    @property
    def has_side_effects(self) -> bool:
        return not self.read_only and self.side_effect_scope != "none"


INERT = Traits(read_only=True, concurrent_safe=True, side_effect_scope="none")


@dataclass(frozen=True, slots=True)
class Action:
    title: str
    """One line for people, such as "Edit src/app.py"."""
    run: Callable[[], Awaitable[ToolResult]]
    traits: Traits = INERT
    access: Access = field(default_factory=NoAccess)
    preview: Callable[[], Awaitable[str]] | None = None
    """The diff for a prompt. It raises `ToolError` if the call would fail, so that nobody is asked in vain."""
    uses_disk: bool = False
    """Another program will look at the files, so buffers are saved first and reloaded after."""
    writes_files: bool = False
    """That program may change files before `run` returns. What it changes is logged, for review and undo."""
    input: Mapping[str, Any] | None = None
    """The arguments under the tool's own names, for hooks and the user. None if they stay as the model wrote them."""
    edit: FileEdit | None = None
    """With this, the call can be approved together with the other edits of its reply."""
    resolve: "Callable[[], Awaitable[Action]] | None" = None
    """For a call that must look before it knows what it changes. Once this action's `access` is permitted, the action
    that this returns takes its place, and is judged in full."""


class CallContext(Protocol):
    @property
    def session(self) -> SessionHandle: ...

    @property
    def call_id(self) -> str: ...

    @property
    def result_limit(self) -> int:
        """About how many characters of a result the model is shown. A tool that can page should stay below it."""

    @property
    def ask(self) -> Ask: ...

    def output(self, text: str) -> None:
        """Show live output to the user."""

    async def permit(self, access: Access) -> None:
        """Judge something met on the way, such as a redirect, and ask if need be. Raises `ToolError` if denied."""


class Tool(Protocol):
    @property
    def spec(self) -> ToolSpec: ...

    def plan(self, arguments: Mapping[str, Any], context: CallContext) -> Action:
        """Raises `ToolError` for arguments that make no sense."""


UNLISTED = msgspec.Meta(extra_json_schema={"unlisted": True})
"""Marks an argument that is honoured but left out of the schema: models that know it from other agents send it."""

COMMENTARY = frozenset({"description", "explanation", "justification", "reason"})
"""Arguments in which a model explains a call. They change nothing, so every tool takes them."""


@dataclass_transform(frozen_default=True, field_specifiers=(msgspec.field,))
class Arguments(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A tool's arguments. One that is not known is refused by name, never dropped.

    `Annotated[..., Meta(description=...)]` documents a field to the model.
    """

    aliases: ClassVar[Mapping[str, str]] = {}
    """Other agents' names for an argument, each with our own."""


A = TypeVar("A", bound=Arguments)


class TypedTool(Generic[A]):
    """A tool whose schema and validation both come from one `Arguments` class."""

    def __init__(
        self, name: str, description: str, arguments: type[A], plan: Callable[[A, CallContext], Action]
    ) -> None:
        schema = msgspec.json.schema(arguments)
        self.spec = ToolSpec(name, description, _plain_schema(schema, schema["$defs"]))
        self._arguments = arguments
        self._ignored = COMMENTARY.difference(arguments.__struct_encode_fields__)
        self._item_types = _item_types(arguments)
        self._plan = plan

    def plan(self, arguments: Mapping[str, Any], context: CallContext) -> Action:
        named = self._resolve_aliases(arguments, self._arguments)
        given = {key: self._prepare(key, value) for key, value in named.items() if key not in self._ignored}
        try:
            parsed = msgspec.convert(given, self._arguments, strict=False)
        except msgspec.ValidationError as error:
            raise self._invalid(str(error)) from None
        action = self._plan(parsed, context)
        return replace(action, input=named) if action.input is None else action

    def _resolve_aliases(self, arguments: Mapping[str, Any], declared: type[Arguments]) -> dict[str, Any]:
        named: dict[str, Any] = {}
        for key, value in arguments.items():
            name = declared.aliases.get(key, key)
            if value is not None and named.setdefault(name, value) != value:
                raise self._invalid(f"`{name}` is given twice, with different values")
        return named

    def _invalid(self, cause: str) -> ToolError:
        required = self.spec.parameters.get("required", ())
        fields = ", ".join(key if key in required else f"{key}?" for key in self.spec.parameters["properties"])
        return ToolError(f"Invalid arguments, so nothing was run: {cause[:300]}. {self.spec.name} takes {{{fields}}}.")

    def _prepare(self, key: str, value: Any) -> Any:
        value, declared = self._unquote(key, value), self._item_types.get(key)
        if declared and isinstance(value, list):
            return [self._resolve_aliases(item, declared) if isinstance(item, dict) else item for item in value]
        return value

    def _unquote(self, key: str, value: Any) -> Any:
        """Smaller models often send a list as a string of JSON."""
        if isinstance(value, str) and self.spec.parameters["properties"].get(key, {}).get("type") == "array":
            try:
                return msgspec.json.decode(value)
            except msgspec.DecodeError:
                pass
        return value


def _item_types(arguments: type[Arguments]) -> dict[str, type[Arguments]]:
    """The arguments that are lists of `Arguments`, whose items have aliases of their own."""
    return {
        declared.encode_name: item
        for declared in msgspec.structs.fields(arguments)
        for item in get_args(declared.type)
        if isinstance(item, type) and issubclass(item, Arguments)
    }


def _plain_schema(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """The subset of JSON Schema that every provider takes: no references, no null, no titles or defaults."""
    if "$ref" in schema:
        definition = definitions[schema["$ref"].rpartition("/")[2]]
        return _plain_schema({key: value for key, value in definition.items() if key != "description"}, definitions)
    if "anyOf" in schema:
        (chosen,) = (option for option in schema["anyOf"] if option.get("type") != "null")
        schema = {**_plain_schema(chosen, definitions), **schema}
        return {key: schema[key] for key in ("type", "enum", "items", "description") if key in schema}
    plain = {"type": schema.get("type", "string")}
    if "properties" in schema:
        listed = {name: field for name, field in schema["properties"].items() if not field.get("unlisted")}
        plain["properties"] = {name: _plain_schema(field, definitions) for name, field in listed.items()}
    if "items" in schema:
        plain["items"] = _plain_schema(schema["items"], definitions)
    return plain | {key: schema[key] for key in ("enum", "required", "description") if schema.get(key)}
