"""The models of one process. Sessions that use the same one share its connection and what it has learnt."""

from collections.abc import Mapping
from contextlib import suppress

import anyio
import anyio.to_thread

from zagent_lsp.base.errors import UserError
from zagent_lsp.config.app_dirs import AppDirs
from zagent_lsp.config.network import is_offline
from zagent_lsp.config.settings import Settings
from zagent_lsp.providers.connection import LOOKUP_SECONDS, import_sdk
from zagent_lsp.providers.discovery import TITLES, discover, list_models, server_warnings
from zagent_lsp.providers.endpoint import Endpoint, resolve
from zagent_lsp.providers.errors import ProviderError
from zagent_lsp.providers.lessons import LessonStore
from zagent_lsp.providers.presets import PRESETS
from zagent_lsp.providers.remote import RemoteModel

PROBED_PRESETS = ("ollama", "lmstudio", "llamacpp")
MAX_CANDIDATES = 8
MAX_CHOICES = 500
LIST_SECONDS = 10.0
SLOW_LIST_SECONDS = 1.0
SLOW_LIST_LIFETIME_SECONDS = 600
PROBE_SECONDS = 3.0


class Providers:
    """Opens models by name, finds a local one when none is set, and lists what endpoints serve."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self.lessons = LessonStore(AppDirs.of(environ).cache / "lessons.json")
        self._environ = environ
        self._slow_lists: dict[str, tuple[float, list[str]]] = {}
        self._models: list[RemoteModel] = []
        self._found: RemoteModel | None = None
        self._finding = anyio.Lock()

    async def open(self, name: str | None, settings: Settings) -> RemoteModel:
        """The model of that name or, with no name, one that a running server offers."""
        if name:
            return self._model(resolve(name, settings, self._environ))
        async with self._finding:
            self._found = self._found or await self._find(settings)
        return self._model(resolve(self._found.name, settings, self._environ))

    async def choices(self, settings: Settings) -> tuple[str, ...]:
        names = [*filter(None, [settings.model]), *settings.models]
        with suppress(UserError):
            model = await self.open(settings.model, settings)
            # A name works as a setting only if it leads back to the same endpoint.
            prefix = model.name.removesuffix(model.endpoint.model) if model.name not in settings.models else None
            names += [prefix + name for name in await self._recent_list(model)] if prefix is not None else []
        return tuple(dict.fromkeys(names))[:MAX_CHOICES]

    async def listed(self, source: str, settings: Settings) -> tuple[str, ...]:
        """The models at a table's endpoint or a preset's (`NAME/`), as that server names them."""
        label = source if source in settings.models else f"{source}?"
        return tuple(await self._list(self._model(resolve(label, settings, self._environ))))[:MAX_CHOICES]

    async def warm_up(self) -> None:
        await anyio.to_thread.run_sync(import_sdk, abandon_on_cancel=True)

    def throwaway(self, endpoint: Endpoint) -> RemoteModel:
        """A model that neither uses nor stores any lessons. The caller closes its connection."""
        return RemoteModel(endpoint, self._environ, LessonStore())

    async def aclose(self) -> None:
        await self.lessons.sync()
        for model in self._models:
            await model.connection.aclose()

    def _model(self, endpoint: Endpoint) -> RemoteModel:
        for model in self._models:
            if model.endpoint == endpoint:
                return model
        self._models.append(RemoteModel(endpoint, self._environ, self.lessons))
        return self._models[-1]

    async def _list(self, model: RemoteModel, timeout: float = LIST_SECONDS) -> list[str]:
        try:
            return [entry["id"] for entry in await list_models(model.endpoint, model.connection, timeout)]
        except (ProviderError, UserError):
            return []

    async def _recent_list(self, model: RemoteModel) -> list[str]:
        """A slow endpoint's list is kept for a while, so that it does not hold up every change to a session."""
        began = anyio.current_time()
        expires, names = self._slow_lists.get(model.source, (0.0, []))
        if began >= expires:
            names = await self._list(model, LOOKUP_SECONDS)
            if anyio.current_time() - began > SLOW_LIST_SECONDS:
                self._slow_lists[model.source] = (began + SLOW_LIST_LIFETIME_SECONDS, names)
        return names

    async def _find(self, settings: Settings) -> RemoteModel:
        if len(settings.models) == 1:
            return self._model(resolve(next(iter(settings.models)), settings, self._environ))
        prefixes = [""] if self._environ.get("OPENAI_BASE_URL") else []
        prefixes += [] if prefixes or is_offline(self._environ) else [f"{preset}/" for preset in PROBED_PRESETS]
        for prefix in prefixes:
            probe = self._model(resolve(f"{prefix}?", settings, self._environ))
            names = (await self._list(probe, PROBE_SECONDS))[:MAX_CANDIDATES]
            models = [self._model(resolve(prefix + name, settings, self._environ)) for name in names]
            # A hosted catalogue is no place to guess: the first of hundreds may be the dearest.
            if models and (probe.endpoint.is_loopback or prefix or len(models) == 1):
                model = await _best(models)
                server = TITLES.get(model.endpoint.preset, "the server")
                notice = f"No model is set, so {model.name} is used, from {server} at {model.endpoint.address}."
                model.notices.insert(0, notice)
                return model
        raise self._nothing_set_up()

    def _nothing_set_up(self) -> UserError:
        """The error for having no model. Its example is a provider whose key the user already has."""
        with_key = (name for name, preset in PRESETS.items() if any(map(self._environ.get, preset.keys)))
        keyed = next((name for name in with_key if name != "openai"), "openai")
        example = f"{keyed}/{PRESETS[keyed].example}"
        return UserError(
            "No model is set up. Start Ollama, LM Studio or llama.cpp, or name one:\n"
            f"  export ZAGENT_MODEL={example} {PRESETS[keyed].keys[0]}=..."
            "  (any other server: ZAGENT_MODEL=NAME OPENAI_BASE_URL=https://HOST/v1)\n"
            f'  or put model = "{example}" in {AppDirs.of(self._environ).config / "config.toml"}; '
            "`zagent-lsp doctor` checks it."
        )


async def _best(models: list[RemoteModel]) -> RemoteModel:
    """One that can call tools, and of those one that is already loaded."""
    if len(models) == 1:
        return models[0]
    server_info = [await discover(model.endpoint, model.connection) for model in models]
    ranks = [(info.tools is False, info.window is None, bool(server_warnings(info, ""))) for info in server_info]
    return models[ranks.index(min(ranks))]
