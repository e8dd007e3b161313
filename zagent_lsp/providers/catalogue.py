"""The models of one process. Sessions that use the same one share its connection and what it has learnt."""

from collections.abc import Mapping
from contextlib import suppress

import anyio
import anyio.to_thread

from zagent_lsp.api.results import Finding
from zagent_lsp.base.errors import UserError
from zagent_lsp.config.app_dirs import AppDirs
from zagent_lsp.config.network import is_offline
from zagent_lsp.config.settings import Settings
from zagent_lsp.providers.connection import import_sdk
from zagent_lsp.providers.discovery import TITLES, chat_models, discover, models_url, server_warnings
from zagent_lsp.providers.endpoint import PRESETS, Endpoint, resolve
from zagent_lsp.providers.errors import MAX_MESSAGE_CHARACTERS, ProviderError
from zagent_lsp.providers.remote import RemoteModel

PROBED = ("ollama", "lmstudio", "llamacpp")
CANDIDATES = 8
MAX_CHOICES = 500
DIAGNOSIS_SECONDS = 5


class Providers:
    """Opens models by name, finds a local one when none is set, and lists what endpoints serve."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ
        self._models: list[RemoteModel] = []
        self._found: RemoteModel | None = None
        self._finding = anyio.Lock()

    async def open(self, name: str | None, settings: Settings) -> RemoteModel:
        """With no name, a model that a running server offers."""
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
            names += [prefix + name for name in await self._list(model)] if prefix is not None else []
        return tuple(dict.fromkeys(names))[:MAX_CHOICES]

    async def listed(self, source: str, settings: Settings) -> tuple[str, ...]:
        """The models at a table's endpoint or a preset's (`NAME/`), as that server names them."""
        label = source if source in settings.models else f"{source}?"
        return tuple(await self._list(self._model(resolve(label, settings, self._environ))))[:MAX_CHOICES]

    async def warm_up(self, settings: Settings) -> None:
        await anyio.to_thread.run_sync(import_sdk, abandon_on_cancel=True)

    async def diagnose(self, settings: Settings) -> tuple[list[Finding], RemoteModel | None]:
        try:
            model = await self.open(settings.model, settings)
            await model.connection.open()
        except UserError as error:
            return [Finding("model", str(error), "problem")], None
        endpoint = model.endpoint
        key = f"key from {endpoint.key_variable}" if endpoint.key else "no key"
        findings = [Finding("model", f"{endpoint.model} at {endpoint.address} ({endpoint.api} API, {key})")]
        try:
            listing = await model.connection.fetch(models_url(endpoint, model.connection), timeout=DIAGNOSIS_SECONDS)
        except ProviderError as error:
            reason = endpoint.redact(str(error))[:MAX_MESSAGE_CHARACTERS]
            if error.kind == "auth":
                hint = f"Check {endpoint.key_variable or 'api_key_env'}."
                return [*findings, Finding("endpoint", f"the key was refused: {reason}", "problem", hint)], model
            if error.status is None:
                return [*findings, Finding("endpoint", reason, "problem")], model
            findings.append(Finding("endpoint", f"answers, but lists no models (HTTP {error.status})", "note"))
        else:
            names = [entry["id"].removeprefix("models/").removesuffix(":latest") for entry in chat_models(listing)]
            if len(names) > 1 and endpoint.model.removesuffix(":latest") not in names:
                hint = f"It lists: {', '.join(names[:10])}."
                findings.append(Finding("endpoint", f"answers, but does not list {endpoint.model}", "note", hint))
            else:
                findings.append(Finding("endpoint", "answers"))
        await model.limits()
        return findings + [Finding("model", notice, "note") for notice in model.notices], model

    async def aclose(self) -> None:
        for model in self._models:
            await model.connection.aclose()

    def _model(self, endpoint: Endpoint) -> RemoteModel:
        for model in self._models:
            if model.endpoint == endpoint:
                return model
        self._models.append(RemoteModel(endpoint, self._environ))
        return self._models[-1]

    async def _list(self, model: RemoteModel) -> list[str]:
        listing = await model.connection.look_up(models_url(model.endpoint, model.connection))
        return [entry["id"] for entry in chat_models(listing)]

    async def _find(self, settings: Settings) -> RemoteModel:
        if len(settings.models) == 1:
            return self._model(resolve(next(iter(settings.models)), settings, self._environ))
        prefixes = [""] if self._environ.get("OPENAI_BASE_URL") else []
        prefixes += [] if prefixes or is_offline(self._environ) else [f"{preset}/" for preset in PROBED]
        for prefix in prefixes:
            probe = self._model(resolve(f"{prefix}?", settings, self._environ))
            names = (await self._list(probe))[:CANDIDATES]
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
        """Its example is a provider whose key the user already has."""
        with_key = (name for name, preset in PRESETS.items() if any(map(self._environ.get, preset.keys)))
        keyed = next((name for name in with_key if name != "openai"), "openai")
        return UserError(
            "No model is set up. Start Ollama, LM Studio or llama.cpp, or name one:\n"
            f"  export ZAGENT_MODEL={keyed}/NAME {PRESETS[keyed].keys[0]}=..."
            "  (any other server: ZAGENT_MODEL=NAME OPENAI_BASE_URL=https://HOST/v1)\n"
            f'  or put model = "{keyed}/NAME" in {AppDirs.of(self._environ).config / "config.toml"}; '
            "`zagent-lsp doctor` checks it."
        )


async def _best(models: list[RemoteModel]) -> RemoteModel:
    """One that can call tools, and of those one that is already loaded."""
    if len(models) == 1:
        return models[0]
    server_info = [await discover(model.endpoint, model.connection) for model in models]
    ranks = [(info.tools is False, info.window is None, bool(server_warnings(info, ""))) for info in server_info]
    return models[ranks.index(min(ranks))]
