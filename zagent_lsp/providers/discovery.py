"""What an endpoint says of itself: its models, and the window that it serves, which may be less than was trained."""

import re
from typing import Any

from zagent_lsp.base.value import Value
from zagent_lsp.providers.connection import Connection
from zagent_lsp.providers.endpoint import LOCAL, Endpoint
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


def models_url(endpoint: Endpoint, connection: Connection) -> str:
    return connection.base_url + ("/v1/models" if endpoint.api == "anthropic" else "/models")


def chat_models(listing: Any) -> list[dict[str, Any]]:
    models = as_dicts(listing if isinstance(listing, list) else as_dict(listing).get("data"))
    return [model for model in models if as_str(model.get("id")) and not NOT_FOR_CHAT.search(model["id"])]


async def discover(endpoint: Endpoint, connection: Connection) -> ServerInfo:
    models = chat_models(await connection.look_up(models_url(endpoint, connection)))
    names = (endpoint.model, f"{endpoint.model}:latest", f"models/{endpoint.model}")
    model = next((entry for entry in models if entry["id"] in names), models[0] if len(models) == 1 else {})
    server = endpoint.preset if endpoint.preset in LOCAL else OWNERS.get(as_str(model.get("owned_by")), "")
    windows = (as_dict(model.get("meta")).get("n_ctx"), *map(model.get, WINDOW_FIELDS))
    window = next(filter(None, map(as_count, windows)), None)
    root = connection.base_url.removesuffix("/v1")
    match server:
        case "llamacpp":
            return await _ask_llamacpp(connection, root, window)
        case "ollama":
            return await _ask_ollama(connection, root, endpoint.model, window)
        case "lmstudio":
            return await _ask_lmstudio(connection, root, endpoint.model)
        case _:
            return ServerInfo(
                server,
                window,
                images=_has_capability(as_dict(model.get("architecture")).get("input_modalities"), "image"),
            )


async def _ask_llamacpp(connection: Connection, root: str, listed_window: int | None) -> ServerInfo:
    props = as_dict(await connection.look_up(f"{root}/props"))
    return ServerInfo(
        "llamacpp",
        window=as_count(as_dict(props.get("default_generation_settings")).get("n_ctx")) or listed_window,
        tools=as_dict(props.get("chat_template_caps")).get("supports_tools"),
        images=as_dict(props.get("modalities")).get("vision"),
        single_slot=props.get("total_slots") == 1,
        runs_model_itself=bool(props),
    )


async def _ask_ollama(connection: Connection, root: str, name: str, listed_window: int | None) -> ServerInfo:
    shown = as_dict(await connection.look_up(f"{root}/api/show", {"model": name}))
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
    listed = chat_models(await connection.look_up(f"{root}/api/v0/models"))
    model = next((entry for entry in listed if entry["id"] == name), {})
    return ServerInfo(
        "lmstudio",
        window=as_count(model.get("loaded_context_length")) or None,
        tools=_has_capability(model.get("capabilities"), "tool_use"),
        images=model.get("type") == "vlm" if model else None,
        single_slot=True,
        runs_model_itself=bool(model),
    )


def _has_capability(capabilities: object, capability: str) -> bool | None:
    """None if the server does not say."""
    return capability in capabilities if isinstance(capabilities, list) else None


def text_mode_notice(label: str) -> str:
    return f"{label} cannot call tools, so it works in text mode: its edits and commands are read from its Markdown."


def server_warnings(server_info: ServerInfo, label: str, tool_calls: str = "auto") -> list[str]:
    notes = []
    if server_info.window and server_info.window < SMALL_WINDOW:
        notes.append(
            f"{label} is served with only {server_info.window:,} tokens, too few for real work. "
            f"{HOW_TO_RAISE[server_info.server]}"
        )
    if server_info.tools is False and tool_calls == "auto":
        notes.append(text_mode_notice(label))
    elif server_info.tools is False and tool_calls == "native":
        notes.append(f'{label} cannot call tools, so it cannot read or edit files. Set its tool_calls to "text".')
    return notes
