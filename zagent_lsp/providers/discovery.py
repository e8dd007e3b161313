"""What an endpoint says of itself: its models, and the window that it serves, which may be less than was trained."""

import re
from typing import Any

from zagent_lsp.base.errors import UserError
from zagent_lsp.base.value import Value
from zagent_lsp.providers.connection import LOOKUP_SECONDS, Connection
from zagent_lsp.providers.endpoint import Endpoint
from zagent_lsp.providers.errors import ProviderError
from zagent_lsp.providers.lessons import Lesson
from zagent_lsp.providers.presets import LOCAL
from zagent_lsp.providers.reader import as_count, as_dict, as_dicts, as_str

SMALL_WINDOW = 16_000
WINDOW_FIELDS = (
    "loaded_context_length",
    "max_model_len",
    "context_length",
    "context_window",
    "max_input_tokens",
    "max_context_length",
)
OWNERS = {"llamacpp": "llamacpp", "library": "ollama", "organization_owner": "lmstudio", "vllm": "vllm"}
TITLES = {"ollama": "Ollama", "lmstudio": "LM Studio", "llamacpp": "llama.cpp", "vllm": "vLLM"}
HOW_TO_RAISE = {
    "ollama": "Restart it with OLLAMA_CONTEXT_LENGTH=32768.",
    "lmstudio": "Load the model again with a context length of 32768 (`lms load --context-length 32768`).",
    "llamacpp": "Restart llama-server with `-c 32768`.",
    "vllm": "Restart it with `--max-model-len 32768`.",
    "": "Raise the server's context length (for Ollama, OLLAMA_CONTEXT_LENGTH=32768).",
}
NOT_FOR_CHAT = re.compile(r"embed|rerank|whisper|tts|dall-e|moderation|\bbge", re.IGNORECASE)


class ServerInfo(Value):
    """What a server reports about one model. None means that it does not say."""

    server: str = ""
    """Which of the local servers it is, if one."""
    window: int | None = None
    tools: bool | None = None
    images: bool | None = None
    single_slot: bool = False
    runs_model_itself: bool = False
    """It answered as llama.cpp, Ollama or LM Studio does, and does not pass the model on to a paid service."""
    max_output_tokens: int | None = None
    adaptive_thinking: bool | None = None


async def list_models(
    endpoint: Endpoint, connection: Connection, timeout: float = LOOKUP_SECONDS
) -> list[dict[str, Any]]:
    """The entries of the chat models that the endpoint serves. Raises `ProviderError`."""
    if endpoint.api == "anthropic":
        listing = await connection.fetch(f"{connection.base_url}/v1/models", query={"limit": "1000"}, timeout=timeout)
    else:
        listing = await connection.fetch(f"{connection.base_url}/models", timeout=timeout)
    models = _chat_models(listing)
    if endpoint.preset == "gemini":
        return [model | {"id": model["id"].removeprefix("models/")} for model in models]
    return models


def _chat_models(listing: Any) -> list[dict[str, Any]]:
    models = as_dicts(listing if isinstance(listing, list) else as_dict(listing).get("data"))
    named = (model for model in models if as_str(model.get("id")) and model.get("lifecycle") != "retired")
    return [model for model in named if not NOT_FOR_CHAT.search(model["id"])]


def find_model(endpoint: Endpoint, models: list[dict[str, Any]]) -> dict[str, Any]:
    """The endpoint's model in its list, by its name or by the usual aliases. Empty if it is not there."""
    name = endpoint.model.removeprefix("models/").removesuffix(":latest")
    if endpoint.preset == "openrouter":
        name = name.partition(":")[0]
    alias = re.compile(rf"(models/)?{re.escape(name)}(:latest|-\d{{8}})?", re.IGNORECASE)
    exact = (model for model in models if endpoint.model in (model["id"], *_as_list(model.get("aliases"))))
    return next(exact, None) or next((model for model in models if alias.fullmatch(model["id"])), {})


def server_of(endpoint: Endpoint, model: dict[str, Any]) -> str:
    """Which of the local servers listed this model, if one."""
    return endpoint.preset if endpoint.preset in LOCAL else OWNERS.get(as_str(model.get("owned_by")), "")


async def discover(endpoint: Endpoint, connection: Connection) -> ServerInfo:
    try:
        models = await list_models(endpoint, connection)
    except (ProviderError, UserError):
        models = []
    model = find_model(endpoint, models) or (models[0] if len(models) == 1 else {})
    listed = _read_entry(model, server_of(endpoint, model))
    root = connection.base_url.removesuffix("/v1")
    match listed.server:
        case "llamacpp":
            return await _ask_llamacpp(connection, root, endpoint.model, listed)
        case "ollama":
            return await _ask_ollama(connection, root, endpoint.model, listed.window)
        case "lmstudio":
            return await _ask_lmstudio(connection, root, endpoint.model)
        case _:
            return listed


def _read_entry(model: dict[str, Any], server: str) -> ServerInfo:
    """Each provider has its own names for the fields of a listed model."""
    windows = (_nested(model, "meta", "n_ctx"), *map(model.get, WINDOW_FIELDS))
    takes_images = (
        _has_capability(_nested(model, "architecture", "input_modalities"), "image"),
        _nested(model, "capabilities", "image_input", "supported"),
        _nested(model, "capabilities", "vision"),
        model.get("supports_image_in"),
    )
    return ServerInfo(
        server,
        window=next(filter(None, map(as_count, windows)), None),
        images=next((answer for answer in takes_images if isinstance(answer, bool)), None),
        max_output_tokens=as_count(model.get("max_tokens")) or None,
        adaptive_thinking=_nested(model, "capabilities", "thinking", "types", "adaptive", "supported"),
    )


async def _ask_llamacpp(connection: Connection, root: str, name: str, listed: ServerInfo) -> ServerInfo:
    # A router answers for one model at a time, and would load it to do so.
    props = as_dict(await connection.look_up(f"{root}/props", query={"model": name, "autoload": "false"}))
    return ServerInfo(
        "llamacpp",
        window=as_count(_nested(props, "default_generation_settings", "n_ctx")) or listed.window,
        tools=_nested(props, "chat_template_caps", "supports_tools"),
        images=as_dict(props.get("modalities")).get("vision", listed.images),
        single_slot=props.get("total_slots") == 1,
        runs_model_itself=bool(props),
    )


async def _ask_ollama(connection: Connection, root: str, name: str, listed_window: int | None) -> ServerInfo:
    shown = as_dict(await connection.look_up(f"{root}/api/show", body={"model": name}))
    running = as_dicts(as_dict(await connection.look_up(f"{root}/api/ps")).get("models"))
    loaded = next((entry for entry in running if entry.get("name") in (name, f"{name}:latest")), {})
    fixed = re.search(r"num_ctx\s+(\d{1,9})", as_str(shown.get("parameters")))
    return ServerInfo(
        "ollama",
        window=as_count(loaded.get("context_length")) or (int(fixed[1]) if fixed else listed_window),
        tools=_has_capability(shown.get("capabilities"), "tools"),
        images=_has_capability(shown.get("capabilities"), "vision"),
        single_slot=True,
        runs_model_itself=bool(shown) and not shown.get("remote_host") and not name.endswith((":cloud", "-cloud")),
    )


async def _ask_lmstudio(connection: Connection, root: str, name: str) -> ServerInfo:
    for model in as_dicts(_nested(await connection.look_up(f"{root}/api/v1/models"), "models")):
        instances = as_dicts(model.get("loaded_instances"))
        named = [instance for instance in instances if instance.get("id") == name]
        if named or model.get("key") == name:
            config = as_dict(next(iter(named or instances), {}).get("config"))
            return ServerInfo(
                "lmstudio",
                window=as_count(config.get("context_length")) or None,
                tools=_nested(model, "capabilities", "trained_for_tool_use"),
                images=_nested(model, "capabilities", "vision"),
                single_slot=as_count(config.get("parallel")) <= 1,
                runs_model_itself=True,
            )
    return await _ask_older_lmstudio(connection, root, name)


async def _ask_older_lmstudio(connection: Connection, root: str, name: str) -> ServerInfo:
    listed = _chat_models(await connection.look_up(f"{root}/api/v0/models"))
    model = next((entry for entry in listed if entry["id"] == name), {})
    return ServerInfo(
        "lmstudio",
        window=as_count(model.get("loaded_context_length")) or None,
        tools=_has_capability(model.get("capabilities"), "tool_use"),
        images=model.get("type") == "vlm" if model else None,
        single_slot=True,
        runs_model_itself=bool(model),
    )


def _nested(value: object, *keys: str) -> Any:
    for key in keys:
        value = as_dict(value).get(key)
    return value


def _as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _has_capability(capabilities: object, capability: str) -> bool | None:
    """None if the server does not say."""
    return capability in capabilities if isinstance(capabilities, list) else None


def server_warnings(server_info: ServerInfo, label: str, tool_calls: str = "auto") -> list[str]:
    notes = []
    if server_info.window and server_info.window < SMALL_WINDOW:
        notes.append(
            f"{label} is served with only {server_info.window:,} tokens, too few for real work. "
            f"{HOW_TO_RAISE[server_info.server]}"
        )
    if server_info.tools is False and tool_calls == "auto":
        notes.append(f"{label} {Lesson('text').describe()}.")
    elif server_info.tools is False and tool_calls == "native":
        notes.append(f'{label} cannot call tools, so it cannot read or edit files. Set its tool_calls to "text".')
    return notes
