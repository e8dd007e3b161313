"""What an endpoint says of itself: its models, and the window that it serves, which may be less than was trained."""

import re
from typing import Any

from zagent_lsp.base.value import Value
from zagent_lsp.providers.connection import Connection
from zagent_lsp.providers.endpoint import LOCAL, Endpoint
from zagent_lsp.providers.reader import number, string, table, tables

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
    server: str = ""
    """Which of the local servers it is, if one."""
    window: int | None = None
    tools: bool | None = None
    images: bool | None = None
    single_slot: bool = False
    runs_model_itself: bool = False
    """It answered as llama.cpp, Ollama or LM Studio does, and does not pass the model on to a paid service."""


def models_url(endpoint: Endpoint, connection: Connection) -> str:
    return f"{connection.base_url}{'/v1' * (endpoint.api == 'anthropic')}/models"


def chat_models(listing: Any) -> list[dict[str, Any]]:
    models = tables(listing if isinstance(listing, list) else table(listing).get("data"))
    return [each for each in models if string(each.get("id")) and not NOT_FOR_CHAT.search(each["id"])]


async def discover(endpoint: Endpoint, connection: Connection) -> ServerInfo:
    models = chat_models(await connection.look_up(models_url(endpoint, connection)))
    names = (endpoint.model, f"{endpoint.model}:latest", f"models/{endpoint.model}")
    model = next((each for each in models if each["id"] in names), models[0] if len(models) == 1 else {})
    server = endpoint.preset if endpoint.preset in LOCAL else OWNERS.get(string(model.get("owned_by")), "")
    windows = (table(model.get("meta")).get("n_ctx"), *map(model.get, WINDOW_FIELDS))
    window = next(filter(None, map(number, windows)), None)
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
                server, window, images=_lists(table(model.get("architecture")).get("input_modalities"), "image")
            )


async def _ask_llamacpp(connection: Connection, root: str, listed_window: int | None) -> ServerInfo:
    props = table(await connection.look_up(f"{root}/props"))
    return ServerInfo(
        "llamacpp",
        window=number(table(props.get("default_generation_settings")).get("n_ctx")) or listed_window,
        tools=table(props.get("chat_template_caps")).get("supports_tools"),
        images=table(props.get("modalities")).get("vision"),
        single_slot=props.get("total_slots") == 1,
        runs_model_itself=bool(props),
    )


async def _ask_ollama(connection: Connection, root: str, name: str, listed_window: int | None) -> ServerInfo:
    shown = table(await connection.look_up(f"{root}/api/show", {"model": name}))
    running = tables(table(await connection.look_up(f"{root}/api/ps")).get("models"))
    loaded = next((each for each in running if each.get("name") in (name, f"{name}:latest")), {})
    fixed = re.search(r"num_ctx\s+(\d{1,9})", string(shown.get("parameters")))
    return ServerInfo(
        "ollama",
        window=number(loaded.get("context_length")) or (int(fixed[1]) if fixed else listed_window),
        tools=_lists(shown.get("capabilities"), "tools"),
        images=_lists(shown.get("capabilities"), "vision"),
        single_slot=True,
        runs_model_itself=bool(shown) and not shown.get("remote_host") and not name.endswith((":cloud", "-cloud")),
    )


async def _ask_lmstudio(connection: Connection, root: str, name: str) -> ServerInfo:
    listed = chat_models(await connection.look_up(f"{root}/api/v0/models"))
    model = next((each for each in listed if each["id"] == name), {})
    return ServerInfo(
        "lmstudio",
        window=number(model.get("loaded_context_length")) or None,
        tools=_lists(model.get("capabilities"), "tool_use"),
        images=model.get("type") == "vlm" if model else None,
        single_slot=True,
        runs_model_itself=bool(model),
    )


def _lists(capabilities: object, ability: str) -> bool | None:
    """None if the server does not say."""
    return ability in capabilities if isinstance(capabilities, list) else None


def text_mode_notice(label: str) -> str:
    return f"{label} cannot call tools, so it works in text mode: its edits and commands are read from its Markdown."


def advice(served: ServerInfo, label: str, tool_calls: str = "auto") -> list[str]:
    notes = []
    if served.window and served.window < SMALL_WINDOW:
        notes.append(
            f"{label} is served with only {served.window:,} tokens, too few for real work. "
            f"{HOW_TO_RAISE[served.server]}"
        )
    if served.tools is False and tool_calls == "auto":
        notes.append(text_mode_notice(label))
    elif served.tools is False and tool_calls == "native":
        notes.append(f'{label} cannot call tools, so it cannot read or edit files. Set its tool_calls to "text".')
    return notes
