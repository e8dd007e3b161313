"""A session's mode, model and reasoning effort, as ACP's modes and options."""

from collections.abc import Sequence
from typing import TypeVar, get_args

from acp import schema

from zagent_lsp.agent.session import Session
from zagent_lsp.api.results import Choices
from zagent_lsp.base.errors import BadArgument
from zagent_lsp.base.messages import EffortChoice, Mode

T = TypeVar("T", bound=str)

Option = schema.SessionConfigOptionSelect | schema.SessionConfigOptionBoolean

MODES: dict[Mode, tuple[str, str]] = {
    "plan": ("Plan", "Reads and plans, and changes nothing"),
    "default": ("Ask", "Asks before it edits or runs a command"),
    "acceptEdits": ("Accept edits", "Edits the workspace, and asks before it runs a command"),
    "bypassPermissions": ("Bypass permissions", "Asks only where a rule or a hook says so"),
}


def mode_state(choices: Choices) -> schema.SessionModeState:
    modes = [schema.SessionMode(id=mode, name=MODES[mode][0], description=MODES[mode][1]) for mode in choices.modes]
    return schema.SessionModeState(current_mode_id=choices.mode, available_modes=modes)


def config_options(choices: Choices, effort: EffortChoice) -> list[Option]:
    """With no model set up, there is none to choose."""
    value = schema.SessionConfigSelectOption
    modes = [value(value=mode, name=MODES[mode][0], description=MODES[mode][1]) for mode in choices.modes]
    efforts = [value(value=name, name=f"{name.capitalize()} effort") for name in get_args(EffortChoice)]
    options: list[Option] = [_select("mode", "Mode", "mode", choices.mode, modes)]
    if choices.models:
        models = [value(value=name, name=name) for name in choices.models]
        if choices.model is None:
            models.insert(0, value(value="", name="No model"))
        options.append(_select("model", "Model", "model", choices.model or "", models))
    return [*options, _select("effort", "Reasoning effort", "thought_level", effort, efforts)]


async def set_option(session: Session, option_id: str, value: str | bool) -> Choices:
    match option_id, value:
        case "mode", _:
            return await session.configure(mode=_one_of(get_args(Mode), "mode", value))
        case "effort", _:
            session.choose_effort(_one_of(get_args(EffortChoice), "effort", value))
            return await session.configure()
        case "model", str(name):
            return await session.configure(model=name)
        case "model", _:
            raise BadArgument("The model must be a name.")
        case _:
            raise BadArgument(f"There is no option {option_id[:80]!r}. The options are: mode, model, effort.")


def _one_of(names: Sequence[T], what: str, value: object) -> T:
    for name in names:
        if name == value:
            return name
    raise BadArgument(f"There is no {what} {str(value)[:80]!r}. Choose one of: {', '.join(names)}.")


def _select(
    option_id: str, name: str, category: str, current: str, values: list[schema.SessionConfigSelectOption]
) -> schema.SessionConfigOptionSelect:
    return schema.SessionConfigOptionSelect(
        id=option_id, name=name, category=category, current_value=current, options=values
    )
