"""Decides what the `model` of an agent file means. A bare name never leads away from the session's endpoint."""

from contextlib import suppress

from zagent_lsp.agent.subagents.types import FOREIGN_MODELS
from zagent_lsp.app.services import Services
from zagent_lsp.base.errors import UserError
from zagent_lsp.config.settings import Settings
from zagent_lsp.ports.model import ModelError
from zagent_lsp.providers.endpoint import Endpoint, resolve
from zagent_lsp.providers.presets import PRESETS


async def find_model(services: Services, wanted: str, current: str | None, settings: Settings) -> str | None:
    """The name under which to open `wanted`. None if it is not served where `current`, the session's model, is."""
    provider, slash, _ = wanted.partition("/")
    if wanted in settings.models or (slash and provider in PRESETS):
        return wanted
    with suppress(UserError, ModelError):
        model = await services.providers.open(current, settings)
        name = _name_at(model.endpoint, wanted, settings, services)
        if name is None or name in settings.models:
            return name
        source = model.name if model.name in settings.models else model.name.removesuffix(model.endpoint.model)
        if listed := await services.providers.listed(source, settings):
            return name if {wanted, f"{wanted}:latest", f"models/{wanted}"}.intersection(listed) else None
        # The endpoint publishes no list. The user knows what it serves, but Claude Code's names were not meant for it.
        return None if wanted.lower().startswith(("claude", *FOREIGN_MODELS)) else name
    return None


def _name_at(endpoint: Endpoint, model: str, settings: Settings, services: Services) -> str | None:
    """A table's, a preset's or a bare name that stands for `model` at `endpoint`."""
    for name in (*settings.models, f"{endpoint.preset}/{model}", model):
        with suppress(UserError):
            other = resolve(name, settings, services.environ)
            if (other.model, other.base_url, other.key) == (model, endpoint.base_url, endpoint.key):
                return name
    return None
