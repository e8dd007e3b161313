"""What an endpoint says of itself: its models, and the window that it serves, which may be less than was trained."""

import re
from typing import Any

from zagent_lsp.messages import Value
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


class Served(Value):
    server: str = ""
    """Which of the local servers it is, if one."""
    window: int | None = None
    tools: bool | None = None
    images: bool | None = None
    single_slot: bool = False


def models_url(endpoint: Endpoint, connection: Connection) -> str:
    return f"{connection.base_url}{'/v1' * (endpoint.api == 'anthropic')}/models"


def chat_models(listing: Any) -> list[dict[str, Any]]:
    models = tables(listing if isinstance(listing, list) else table(listing).get("data"))
    return [each for each in models if string(each.get("id")) and not NOT_FOR_CHAT.search(each["id"])]


async def discover(endpoint: Endpoint, connection: Connection) -> Served:
    models = chat_models(await connection.look_up(models_url(endpoint, connection)))
    names = (endpoint.model, f"{endpoint.model}:latest", f"models/{endpoint.model}")
    model = next((each for each in models if each["id"] in names), models[0] if len(models) == 1 else {})
    server = endpoint.preset if endpoint.preset in LOCAL else OWNERS.get(string(model.get("owned_by")), "")
    window = number(table(model.get("meta")).get("n_ctx")) or next(
        filter(None, (number(model.get(f)) for f in WINDOW_FIELDS)), None
    )
    root = connection.base_url.removesuffix("/v1")
    if server == "llamacpp":
        props = table(await connection.look_up(f"{root}/props"))
        window = number(table(props.get("default_generation_settings")).get("n_ctx")) or window
        tools = table(props.get("chat_template_caps")).get("supports_tools")
        return Served(
            server, window, tools, table(props.get("modalities")).get("vision"), props.get("total_slots") == 1
        )
    if server == "ollama":
        shown = table(await connection.look_up(f"{root}/api/show", {"model": endpoint.model}))
        running = tables(table(await connection.look_up(f"{root}/api/ps")).get("models"))
        loaded = next((number(each.get("context_length")) for each in running if each.get("name") in names), None)
        fixed = re.search(r"num_ctx\s+(\d{1,9})", string(shown.get("parameters")))
        able = shown.get("capabilities")
        tools, images = ("tools" in able, "vision" in able) if isinstance(able, list) else (None, None)
        return Served(server, loaded or (int(fixed[1]) if fixed else window), tools, images, single_slot=True)
    if server == "lmstudio":
        listed = chat_models(await connection.look_up(f"{root}/api/v0/models"))
        model = next((each for each in listed if each["id"] == endpoint.model), {})
        able = model.get("capabilities")
        tools = "tool_use" in able if isinstance(able, list) else None
        return Served(
            server,
            number(model.get("loaded_context_length")) or None,
            tools,
            model.get("type") == "vlm" if model else None,
            True,
        )
    inputs = table(model.get("architecture")).get("input_modalities")
    return Served(server, window, images="image" in inputs if isinstance(inputs, list) else None)


def advice(served: Served, label: str) -> list[str]:
    notes = []
    if served.window and served.window < SMALL_WINDOW:
        notes.append(
            f"{label} is served with only {served.window:,} tokens, too few for real work. "
            f"{HOW_TO_RAISE[served.server]}"
        )
    if served.tools is False:
        cure = (
            "Start llama-server with `--jinja` and a model made for tools."
            if served.server == "llamacpp"
            else "Choose one that can."
        )
        notes.append(f"{label} cannot call tools, so it cannot read or edit files. {cure}")
    return notes
