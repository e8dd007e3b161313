"""The built-in providers. The model names in the docs and in set-up hints come from this table."""

import re
from typing import Literal
from urllib.parse import urlsplit

from zagent_lsp.base.value import Value

Api = Literal["chat", "responses", "anthropic"]


class Preset(Value):
    """A provider's address, the variables that may hold its key, and how its requests differ from the plain API."""

    base_url: str
    keys: tuple[str, ...] = ()
    example: str = ""
    """A current model that can call tools."""
    api: Api = "chat"
    quirks: tuple[str, ...] = ()
    """What it is known to need, so that no rejection has to teach it."""
    hosts: str = ""
    """A pattern for its other hosts, such as regional ones."""
    prices: str | None = None
    """Its id in the price library, where that differs from its name here."""


PRESETS = {
    "openai": Preset(
        "https://api.openai.com/v1",
        ("OPENAI_API_KEY",),
        "gpt-6.1-terra",
        api="responses",
        quirks=("max_completion_tokens", "prompt_cache_key"),
        hosts=r"\w+\.api\.openai\.com",
    ),
    "anthropic": Preset("https://api.anthropic.com", ("ANTHROPIC_API_KEY",), "claude-sonnet-5-6", api="anthropic"),
    "azure": Preset(
        "",
        ("AZURE_OPENAI_API_KEY",),
        "gpt-5.6-terra",
        api="responses",
        quirks=("max_completion_tokens", "prompt_cache_key"),
        hosts=r"[\w-]+\.(openai|cognitiveservices|services\.ai)\.azure\.(com|us|cn)",
    ),
    "deepseek": Preset(
        "https://api.deepseek.com/v1", ("DEEPSEEK_API_KEY",), "deepseek-flash", quirks=("always_reasoning",)
    ),
    "zai": Preset(
        "https://api.z.ai/api/paas/v4",
        ("ZAI_API_KEY", "ZHIPUAI_API_KEY"),
        "glm-5.3",
        quirks=("tool_stream",),
        hosts=r"open\.bigmodel\.cn",
    ),
    "zai-coding": Preset("https://api.z.ai/api/coding/paas/v4", ("ZAI_API_KEY",), "glm-5.3", quirks=("tool_stream",)),
    "kimi": Preset(
        "https://api.moonshot.ai/v1",
        ("MOONSHOT_API_KEY", "KIMI_API_KEY"),
        "kimi-k3",
        quirks=("max_completion_tokens", "prompt_cache_key", "always_reasoning", "plain_schemas"),
        hosts=r"api\.moonshot\.cn",
        prices="moonshotai",
    ),
    "qwen": Preset("https://dashscope-intl.aliyuncs.com/compatible-mode/v1", ("DASHSCOPE_API_KEY",), "qwen3.7-max"),
    "gemini": Preset(
        "https://generativelanguage.googleapis.com/v1beta/openai",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        "gemini-3.8-flash",
        quirks=("borrowed_signature",),
        prices="google",
    ),
    "mistral": Preset(
        "https://api.mistral.ai/v1",
        ("MISTRAL_API_KEY",),
        "mistral-medium-3-5",
        quirks=("short_ids", "bridge", "no_stream_options"),
    ),
    "groq": Preset("https://api.groq.com/openai/v1", ("GROQ_API_KEY",), "openai/gpt-oss-120b"),
    "openrouter": Preset("https://openrouter.ai/api/v1", ("OPENROUTER_API_KEY",), "anthropic/claude-sonnet-5"),
    "ollama": Preset("http://127.0.0.1:11434/v1"),
    "lmstudio": Preset("http://127.0.0.1:1234/v1"),
    "llamacpp": Preset("http://127.0.0.1:8080/v1"),
    "vllm": Preset("http://127.0.0.1:8000/v1"),
}
ALIASES = {"glm": "zai", "moonshot": "kimi", "dashscope": "qwen", "google": "gemini", "llama.cpp": "llamacpp"}
LOCAL = ("ollama", "lmstudio", "llamacpp", "vllm")
NOT_FROM_OPENAI = re.compile(r"deepseek|llama|stral|grok|kimi|qwen|glm|\bphi|gpt-oss", re.IGNORECASE)


def hosted_at(base_url: str) -> str:
    """The name of the hosted provider that this address belongs to, or ""."""
    host = urlsplit(base_url).hostname or ""
    for name, preset in PRESETS.items():
        if name not in LOCAL and (host == urlsplit(preset.base_url).hostname or re.fullmatch(preset.hosts, host)):
            return name
    return ""


def default_api(provider: str, base_url: str, model: str) -> Api:
    """OpenAI's current models refuse tools over Chat, so its own hosts and Azure get Responses."""
    # Azure's older URLs are for Chat, and not every model of another maker is served over Responses.
    if provider == "azure" and (not urlsplit(base_url).path.endswith("/v1") or NOT_FROM_OPENAI.search(model)):
        return "chat"
    return PRESETS[provider].api if provider else "chat"
