"""A mock of each provider. It replies in that provider's dialect, and refuses what the real one is known to refuse.

Each rule names its source: the provider's docs or code where they say so, else a report by one of its users.
"""

import base64
import hashlib
import itertools
import json
import re
import struct
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from tests.support.model_server import ModelServer, fail
from zagent_lsp.providers.presets import PRESETS

CLAUDE_DOCS = "https://platform.claude.com/docs/en/build-with-claude"
CLAUDE_ERRORS = "anthropics/skills, skills/claude-api/shared/error-codes.md"
CLAUDE_MAX_TOKENS = 128_000


@dataclass(frozen=True)
class Rule:
    source: str
    message: str
    is_broken_by: Callable
    status: int = 400


@dataclass(frozen=True)
class Provider:
    rules: list[Rule]
    reasoning_field: str | None = "reasoning_content"
    """Of a Chat delta. None if it streams no reasoning."""
    listed: dict = field(default_factory=dict)
    """What its list says of the model."""
    documents: dict = field(default_factory=dict)
    takes_images: bool = True
    caches_unasked: bool = True


def png(width, height, size=0):
    """Only its header is real."""
    header = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", width, height)
    return header.ljust(size, b"\0")


def images(request):
    """As base64."""
    return re.findall(rb'(?:base64,|"image/\w+","data":")([\w+/=]+)', request.raw)


def longest_sides(request):
    return [max(struct.unpack(">II", base64.b64decode(image[:32])[16:24])) for image in images(request)]


def assistants(request):
    return [message for message in request.messages if message["role"] == "assistant"]


def callers(request):
    return [message for message in assistants(request) if "tool_calls" in message]


def blocks(request):
    return [block for message in request.body["messages"] for block in message["content"]]


def has_untyped_property(schema):
    properties = schema.get("properties", {}).values()
    children = [*properties, *schema.get("anyOf", ()), *([schema["items"]] if "items" in schema else [])]
    return any(not {"type", "anyOf"} & set(child) for child in properties) or any(map(has_untyped_property, children))


def has_reasoning_at_a_loose_end(request):
    pairs = itertools.pairwise([*request.body["input"], {"role": "user"}])
    return any(item.get("type") == "reasoning" and following.get("role") == "user" for item, following in pairs)


def has_unknown_fields(request, known):
    return bool(set(request.body) - {"model", "messages", "stream", "tools", "reasoning_effort", *known})


def signatures(message):
    parts = message.get("reasoning_details") or message["content"]
    return [part["signature"] for part in parts if "signature" in part] if isinstance(parts, list) else []


def sign(body, end):
    """For a thinking block after `end` messages: a digest of all before it, and one of the previous block."""

    def essential(value):
        if isinstance(value, list):
            return [essential(item) for item in value if not (isinstance(item, dict) and "signature" in item)]
        if isinstance(value, dict):
            ignored = ("cache_control", "reasoning", "reasoning_details")
            return {key: essential(item) for key, item in value.items() if key not in ignored}
        return value

    def short_hash(value):
        return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:12]

    before = body["messages"][:end]
    earlier = [signature for message in before for signature in signatures(message)]
    prefix = short_hash(essential([body.get("system"), body.get("tools"), before]))
    return f"{prefix}.{short_hash(earlier[-1]) if earlier else ''}"


def has_unbound_thinking(request):
    """A block is valid if nothing before it has changed. Only the oldest blocks may be missing."""
    messages = enumerate(request.body["messages"])
    sent = ((index, signature) for index, message in messages for signature in signatures(message))
    return any(not signature.startswith(sign(request.body, index)) for index, signature in sent)


BOUND_THINKING = Rule(
    "https://platform.claude.com/docs/build-with-claude/preserved-thinking",
    "messages.1.content.0: Invalid `signature` in `thinking` block. The block is bound to a different conversation.",
    has_unbound_thinking,
)
ANTHROPIC = [
    BOUND_THINKING,
    Rule(
        CLAUDE_ERRORS,
        "invalid x-api-key",
        lambda request: "x-api-key" not in request.headers or "authorization" in request.headers,
        401,
    ),
    Rule(
        CLAUDE_ERRORS,
        f"max_tokens: at most {CLAUDE_MAX_TOKENS} is allowed for this model",
        lambda request: not 0 < request.body.get("max_tokens", 0) <= CLAUDE_MAX_TOKENS,
    ),
    Rule(
        CLAUDE_ERRORS,
        "thinking.type.enabled and sampling values are not supported for this model",
        lambda request: "temperature" in request.body or "budget_tokens" in request.body.get("thinking", {}),
    ),
    Rule(
        f"{CLAUDE_DOCS}/vision",
        "request_too_large: Request exceeds the maximum size",
        lambda request: len(request.raw) > 32_000_000,
        413,
    ),
    Rule(
        f"{CLAUDE_DOCS}/vision; anthropics/claude-code#4778",
        "messages.3.content.8.image.source.base64.data: At least one of the image dimensions exceed max allowed size: "
        "8000 pixels",
        lambda request: any(side > 8000 for side in longest_sides(request)),
    ),
    Rule(
        f"{CLAUDE_DOCS}/vision; anthropics/claude-code#4778",
        "messages.3.content.8.image.source.base64.data: At least one of the image dimensions exceed max allowed size "
        "for many-image requests: 2000 pixels",
        lambda request: len(images(request)) > 20 and max(longest_sides(request)) > 2000,
    ),
    Rule(
        "nick1udwig/kibitz#87",
        "messages: text content blocks must contain non-whitespace text",
        lambda request: any(not block.get("text", "x").strip() for block in blocks(request)),
    ),
]
OPENAI = [
    Rule(
        "BerriAI/litellm#34569; can1357/oh-my-pi#11052 for Azure",
        "Function tools with reasoning_effort are not supported for this model in /v1/chat/completions. To use "
        "function tools, use /v1/responses or set reasoning_effort to 'none'.",
        lambda request: request.api == "chat" and request.tools and request.body.get("reasoning_effort") != "none",
    ),
    Rule(
        "vercel/ai#7543",
        "Item with id 'rs_1' not found. Items are not persisted when `store` is set to false.",
        lambda request: any(
            "id" in item and not item.get("encrypted_content") for item in request.body.get("input", ())
        ),
        404,
    ),
    Rule(
        "openai/openai-agents-python#1611",
        "Item 'rs_1' of type 'reasoning' was provided without its required following item.",
        lambda request: request.api == "responses" and has_reasoning_at_a_loose_end(request),
    ),
    Rule(
        "the openai SDK, types/responses/response_create_params.py",
        "Unknown parameter.",
        lambda request: (
            request.api == "responses"
            and bool({"max_tokens", "messages", "reasoning_effort", "stream_options"} & set(request.body))
        ),
    ),
]


def wants_reasoning_back(source, message):
    return Rule(source, message, lambda request: any("reasoning_content" not in reply for reply in callers(request)))


def takes_only_text(source, message):
    return Rule(source, message, lambda request: bool(images(request)))


ZAI = Provider(
    [takes_only_text("MoonshotAI/kimi-code#2986", "messages.content.type is invalid, allowed values: ['text']")],
    takes_images=False,
)
PROVIDERS = {
    "anthropic": Provider(
        ANTHROPIC, listed={"max_input_tokens": 1_000_000, "max_tokens": CLAUDE_MAX_TOKENS}, caches_unasked=False
    ),
    "openai": Provider(OPENAI),
    "azure": Provider(OPENAI, listed={"id": "a-model-and-not-the-deployment"}),
    "openrouter": Provider(
        [BOUND_THINKING], reasoning_field="reasoning", listed={"context_length": 1_000_000}, caches_unasked=False
    ),
    "deepseek": Provider(
        [
            wants_reasoning_back(
                "https://api-docs.deepseek.com/zh-cn/guides/thinking_mode; anomalyco/opencode#24722",
                "The `reasoning_content` in the thinking mode must be passed back to the API.",
            )
        ]
    ),
    "zai": ZAI,
    "zai-coding": ZAI,
    "kimi": Provider(
        [
            wants_reasoning_back(
                "n8n-io/n8n#29142",
                "thinking is enabled but reasoning_content is missing in assistant tool call message at index 2",
            ),
            Rule(
                "MoonshotAI/kimi-cli, packages/kosong/src/kosong/utils/jsonschema.py",
                "tools.function.parameters: At path 'properties.X': type is not defined",
                lambda request: any(
                    has_untyped_property(tool["function"]["parameters"]) for tool in request.body.get("tools", ())
                ),
            ),
            Rule(
                "MoonshotAI/kimi-cli, packages/kosong/src/kosong/chat_provider/kimi.py",
                "text content is empty",
                lambda request: b'"text":""' in request.raw,
            ),
        ],
        listed={"context_length": 1_048_576, "supports_image_in": True},
    ),
    "qwen": Provider(
        [
            takes_only_text(
                "can1357/oh-my-pi#1859",
                "<400> InternalError.Algo.InvalidParameter: The provided messages input is invalid. The error info is "
                "[Unexpected item type in content.]",
            )
        ],
        takes_images=False,
    ),
    "gemini": Provider(
        [
            Rule(
                "openai/openai-agents-python#2137",
                "Function call is missing a thought_signature in functionCall parts.",
                lambda request: any("extra_content" not in message["tool_calls"][0] for message in callers(request)),
            )
        ],
        reasoning_field=None,
        listed={"id": f"models/{PRESETS['gemini'].example}"},
    ),
    "mistral": Provider(
        [
            Rule(
                "BibekBhusal0/zen-custom-js#7",
                "Tool call id was call_1 but must be a-z, A-Z, 0-9, with a length of 9.",
                lambda request: any(
                    not re.fullmatch("[a-zA-Z0-9]{9}", call["id"])
                    for message in callers(request)
                    for call in message["tool_calls"]
                ),
            ),
            Rule(
                "datapizza-labs/datapizza-ai#98",
                "Unexpected role 'user' after role 'tool'",
                lambda request: ("tool", "user") in itertools.pairwise(message["role"] for message in request.messages),
            ),
            Rule(
                "dnakov/anon-kode#53",
                "Extra inputs are not permitted",
                lambda request: has_unknown_fields(request, ["max_tokens"]) or b'"reasoning_content"' in request.raw,
                422,
            ),
        ],
        reasoning_field="content",
    ),
    "groq": Provider(
        [
            Rule(
                "NousResearch/hermes-agent#11089",
                "'messages.2' : property 'reasoning_content' is unsupported",
                lambda request: any("reasoning_content" in message for message in request.messages),
            )
        ],
        reasoning_field="reasoning",
        listed={"context_window": 131_072},
    ),
    "ollama": Provider(
        [
            Rule(
                "ollama/ollama, openai/openai.go",
                "invalid image input",
                lambda request: bool(re.search(rb"data:image/(?!jpe?g|png|webp)", request.raw)),
            ),
            Rule(
                "ollama/ollama, openai/openai.go",
                "invalid message content type: <nil>",
                lambda request: any(
                    message["content"] is None and "tool_calls" not in message for message in request.messages
                ),
            ),
        ],
        reasoning_field="reasoning",
        documents={
            "/api/show": {"capabilities": ["completion", "tools", "vision", "thinking"]},
            "/api/ps": {"models": [{"name": "local:latest", "context_length": 65_536}]},
        },
    ),
    "vllm": Provider(
        [
            Rule(
                "vllm-project/vllm#43203",
                "tool message content only supports text content",
                lambda request: any(
                    message["role"] == "tool" and "image_url" in str(message) for message in request.messages
                ),
            )
        ],
        reasoning_field="reasoning",
        listed={"max_model_len": 65_536, "owned_by": "vllm"},
    ),
}


class HostedServer(ModelServer):
    """The scripted model as one provider serves it. `broken` holds each rule that a request has broken."""

    def __init__(self, name):
        super().__init__()
        self.name, self.provider = name, PROVIDERS[name]
        self.model_id = PRESETS[name].example or "local"
        self.broken = []
        self.documents = {"/v1/models": {"data": [{"id": self.model_id} | self.provider.listed]}}
        self.documents |= self.provider.documents

    def choose(self, request):
        if rule := next((rule for rule in self.provider.rules if rule.is_broken_by(request)), None):
            self.broken.append(rule)
            return fail(rule.status, rule.message)
        return super().choose(request)

    def events(self, request, step):
        is_cached = len(self.requests) > 1 and (self.provider.caches_unasked or b'"cache_control"' in request.raw)
        size = len(request.text) // 4
        usage = {"input": size, "output": len(step.text + step.reasoning) // 4, "cached": size // 2 if is_cached else 0}
        events = super().events(request, replace(step, usage=step.usage or usage))
        match request.api:
            case "anthropic":
                return self._as_claude(request, events)
            case "responses":
                wants_summary = "summary" in request.body.get("reasoning", {})
                return [event for event in events if wants_summary or "reasoning_summary" not in event["type"]]
            case _:
                return self._in_chat_dialect(request, events)

    def _as_claude(self, request, events):
        for event in events:
            delta = event.get("delta", {})
            if "signature" in delta:
                delta["signature"] = sign(request.body, None)
            if "thinking" in delta and request.body.get("thinking", {}).get("display") != "summarized":
                delta["thinking"] = ""
        return events

    def _in_chat_dialect(self, request, events):
        deltas = [choice["delta"] for event in events[:-1] for choice in event["choices"]]
        for delta in deltas:
            if (thought := delta.pop("reasoning_content", None)) and (name := self.provider.reasoning_field):
                chunks = [{"type": "thinking", "thinking": [{"type": "text", "text": thought}]}]
                delta[name] = chunks if name == "content" else thought
            if thought and self.name == "openrouter":
                signed = {"type": "reasoning.text", "index": 0, "text": thought, "signature": sign(request.body, None)}
                delta["reasoning_details"] = [signed]
        if self.name == "gemini" and (calls := [call for delta in deltas for call in delta.get("tool_calls", ())]):
            calls[0]["extra_content"] = {"google": {"thought_signature": f"signed-{len(self.requests)}"}}
        return events
