"""Resolves a model's name to its address, API and key. A key goes only to the address that it belongs to."""

import ipaddress
from collections.abc import Mapping
from urllib.parse import urlsplit, urlunsplit

from zagent_lsp.base.errors import UserError
from zagent_lsp.base.messages import Effort
from zagent_lsp.base.value import Value
from zagent_lsp.config.settings import ModelSettings, Settings
from zagent_lsp.providers.presets import ALIASES, PRESETS, Api, default_api, hosted_at

MIN_SECRET_CHARACTERS = 8
EDITOR_KEY_PREFIX = "ZAGENT_KEY_"
"""The VS Code extension passes a stored key in a variable of its own making, which the user has never seen."""


class Endpoint(Value):
    """Where one model is served, and the user's settings for it."""

    label: str
    """The model as the user names it."""
    model: str
    base_url: str
    api: Api
    preset: str
    key_variable: str
    key: str
    table: ModelSettings
    max_output_tokens: int | None
    effort: Effort | None
    headers: dict[str, str]
    """The table's, and those that the environment sets for this provider."""

    def __repr__(self) -> str:
        return f"Endpoint({self.label})"

    @property
    def address(self) -> str:
        """The base URL without a password or a query, which may hold a key."""
        parts = urlsplit(self.base_url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    @property
    def is_loopback(self) -> bool:
        host = urlsplit(self.base_url).hostname or ""
        try:
            return ipaddress.ip_address(host).is_loopback
        except ValueError:
            return host == "localhost"

    @property
    def is_private(self) -> bool:
        """On this machine or the user's own network, as far as the address tells."""
        host = urlsplit(self.base_url).hostname or ""
        try:
            return not ipaddress.ip_address(host).is_global
        except ValueError:
            return "." not in host or host.endswith((".local", ".lan", ".internal", ".home.arpa", ".ts.net"))

    @property
    def key_origin(self) -> str:
        return "your editor" if self.key_variable.startswith(EDITOR_KEY_PREFIX) else self.key_variable

    @property
    def key_hint(self) -> str:
        """What to do about a refused key."""
        if self.key_variable.startswith(EDITOR_KEY_PREFIX):
            return "Enter the key again in your editor."
        if self.key:
            return f"Check the key in {self.key_variable}."
        return f"No key was sent: set {self.key_variable or 'api_key_env in the table of this model'}."

    def redact(self, text: str) -> str:
        parts = urlsplit(self.base_url)
        headers = [word for value in self.headers.values() for word in value.split()[-1:]]
        for secret in (self.key, parts.password, parts.query, urlsplit(self.table.proxy or "").password, *headers):
            if secret and len(secret) >= MIN_SECRET_CHARACTERS:
                text = text.replace(secret, "[key]")
        return text


def preset_url(name: str, environ: Mapping[str, str]) -> str:
    if url := environ.get(f"{name.upper().replace('-', '_')}_BASE_URL"):
        return url.strip()
    if name == "azure" and (url := environ.get("AZURE_OPENAI_ENDPOINT")):
        return f"{url.rstrip('/')}/openai/v1"
    if name == "ollama" and (host := environ.get("OLLAMA_HOST", "").replace("0.0.0.0", "127.0.0.1").rstrip("/")):
        if "://" in host:
            return f"{host}/v1"
        return f"http://{host}/v1" if ":" in host else f"http://{host}:11434/v1"
    return PRESETS[name].base_url


def resolve(label: str, settings: Settings, environ: Mapping[str, str]) -> Endpoint:
    table = settings.models.get(label, ModelSettings())
    model, api, base_url = table.name or label, table.api, table.base_url
    preset = "" if base_url else _preset_of(model, environ)
    if preset:
        model, base_url = model.partition("/")[2], preset_url(preset, environ)
        if not base_url:
            raise UserError(f"{label} needs AZURE_OPENAI_ENDPOINT, such as https://NAME.openai.azure.com.")
    base_url = _validate_url(base_url or preset_url("anthropic" if api == "anthropic" else "openai", environ), label)
    owner = preset or next((name for name in PRESETS if _origin(preset_url(name, environ)) == _origin(base_url)), "")
    variables = (table.api_key_env,) if table.api_key_env else PRESETS[owner].keys if owner else ()
    variable = next((name for name in variables if environ.get(name)), variables[0] if variables else "")
    key = environ.get(variable, "").strip()
    hosted = owner and _origin(PRESETS[owner].base_url) == _origin(base_url)
    if table.api_key_env and not table.api_key_env.isidentifier():
        raise UserError(f"api_key_env of {label} must be the name of an environment variable, not the key itself.")
    is_from_editor = variable.startswith(EDITOR_KEY_PREFIX)
    if not key and is_from_editor:
        raise UserError(f"{label} needs a key. Enter it in your editor, which keeps this model's key.")
    if not key and variable and (table.api_key_env or preset or hosted):
        raise UserError(f"{label} needs a key: set {variable} in the environment that starts zagent-lsp.")
    if not (key.isascii() and key.isprintable()):
        holder = "The key stored in your editor" if is_from_editor else variable
        raise UserError(f"{holder} holds a character that no key has. Copy the key again.")
    output = table.max_output_tokens or settings.context.max_output_tokens
    effort = table.reasoning_effort or settings.reasoning_effort
    known_as = preset or (owner if hosted else hosted_at(base_url))
    api = api or default_api(known_as, base_url, model)
    headers = _provider_headers(owner, environ) | table.headers
    return Endpoint(label, model, base_url, api, known_as, variable, key, table, output, effort, headers)


def key_variables(settings: Settings) -> frozenset[str]:
    """The variables that may hold a model's key. Children do not get them."""
    named = (table.api_key_env for table in settings.models.values() if table.api_key_env)
    presets = (key for preset in PRESETS.values() for key in preset.keys)
    return frozenset({*named, *presets, "ANTHROPIC_AUTH_TOKEN", "OPENAI_ADMIN_KEY", "ZAGENT_API_KEY"})


def _provider_headers(provider: str, environ: Mapping[str, str]) -> dict[str, str]:
    """What OpenAI's and Anthropic's SDKs read from the environment. Like a key, it is for its own provider alone."""
    if provider not in ("openai", "anthropic"):
        return {}
    lines = (line.partition(":") for line in environ.get(f"{provider.upper()}_CUSTOM_HEADERS", "").splitlines())
    headers = {name.strip(): value.strip() for name, colon, value in lines if colon}
    if provider == "openai":
        ids = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}
        headers = {name: environ[variable] for name, variable in ids.items() if environ.get(variable)} | headers
    return headers


def _preset_of(model: str, environ: Mapping[str, str]) -> str:
    """Gateways have model names such as `deepseek/x` too. With OPENAI_BASE_URL set, a preset needs its own key."""
    prefix, slash, _ = model.partition("/")
    preset = ALIASES.get(prefix, prefix)
    if not slash or preset not in PRESETS:
        return ""
    keys = PRESETS[preset].keys
    own_key = preset != "openai" and (not keys or any(map(environ.get, keys)))
    return preset if own_key or not environ.get("OPENAI_BASE_URL") else ""


def _origin(url: str) -> tuple[str, ...]:
    return tuple(url.lower().partition("?")[0].split("/")[:3])


def _validate_url(url: str, label: str) -> str:
    try:
        parts = urlsplit(url.strip())
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.strip().isprintable()
    except ValueError:
        valid = False
    if not valid:
        raise UserError(f"The base URL of {label} is not an address. Write it like https://HOST/v1.")
    path = parts.path.rstrip("/").removesuffix("/chat/completions").removesuffix("/responses")
    return urlunsplit((parts.scheme, parts.netloc, path, parts.query, parts.fragment))
