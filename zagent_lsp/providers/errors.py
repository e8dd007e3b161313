"""Classifies a provider's error by what can be done about it: retry, compact, change the request, or give up."""

import json
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from zagent_lsp.base.text import clean_text
from zagent_lsp.ports.model import ErrorKind

MAX_MESSAGE_CHARACTERS = 600
FILTERED = "The provider's content filter stopped the reply. Rephrase, or change the model."
TOO_LONG = "The conversation is longer than the model's window."
MIN_WINDOW_TOKENS = 500
"""A smaller figure is a misreading, and a session that learnt it could send nothing."""
N = r"(\d[\d,]*[kK]?)"
QUOTED_REQUEST = re.compile(r"""['"]input\\?['"]: ?""")
"""Where a validator begins to quote the request back. The quoted text must not affect the classification."""
QUOTA = re.compile(
    r"insufficient[_ ](quota|balance|credits|funds)|credit balance|billing_|exceeded_current_quota|arrearage|"
    r"exceeded your current quota(?!.*retry in)|余额不足|spend(ing)? limit|more credits",
    re.IGNORECASE | re.DOTALL,
)
THROTTLED = re.compile(
    r"rate[_ -]?limit|throttl|tokens per (day|min)|too many requests|too many tokens,? please wait", re.I
)
OVERFLOW = re.compile(
    r"context[_ ](length|window|size|limit)|maximum context|(prompt|input|request|messages?|"
    r"conversation) (is |was )?too (long|large)|"
    r"exceeds? (the )?(max(imum)?|configured|model|available|token)\b.{0,30}(length|tokens|limit)|more than max tokens|"
    r"too many (input )?tokens|token limit|range of input length|reduce the length|input token count|"
    r"maximum prompt length|`inputs` tokens|超长|超过.{0,12}(长度|上限)",
    re.IGNORECASE,
)
WINDOW = re.compile(
    rf"(?:maximum (?:context|prompt) length (?:is|of)|configured limit of|context (?:length|window) of(?: only)?|"
    r"context size \(|tokens allowed \(|n_ctx\W+|token limit:|length should be \[1,|"
    rf"`max_new_tokens` must be <=|context limit: \d+ \+ \d+ >|tokens >) ?{N}|"
    rf"with {N} maximum context",
    re.IGNORECASE,
)
PROMPT = re.compile(
    rf"{N} in (?:the|your) (?:messages|prompt)|{N} of text input|(?:request has|prompt contains) {N} input|"
    rf"context limit: {N} \+|resulted in {N} tokens|too long: {N} tokens|request \({N} tokens|token count \({N}\)|"
    rf"n_prompt_tokens\W+{N}|keep the first {N} tokens|Given: {N} `inputs`",
    re.IGNORECASE,
)
MENTIONS_OUTPUT = re.compile(r"max_(completion_|output_|new_)?tokens|in the (completion|output)|output tokens", re.I)
OUTPUT_TOO_LARGE = re.compile(
    r"too large|at most|maximum|valid range|less than|greater than|must be|should be|exceed|>", re.I
)
BUSY = re.compile(r"overloaded|server_error|api_error|unavailable|time(d )?out|try again|busy", re.IGNORECASE)
NOT_ABOUT_SIZE = re.compile(
    r"content[_ ](filter|policy|management|exists risk)|data_?inspection|invalid model|not a valid model|"
    r"model[_ ]not[_ ](found|exist)|model\b.{0,80} does not exist|does not support tools",
    re.IGNORECASE,
)
ABOUT_TOKENS = re.compile(r"token|context|prompt", re.IGNORECASE)
ABOUT_BYTES = re.compile(r"request_too_large|(entity|payload|body)( is)? too large|(payload|body|message) size", re.I)
ABOUT_IMAGES = re.compile(r"image|\bvision|multimodal|mmproj", re.IGNORECASE)
AFFORDABLE = re.compile(rf"can only afford {N}")
PER_MINUTE_QUOTA = "error-code#token-limit"
"""DashScope throttles with OpenAI's words for an empty account. Only this link tells the two apart."""
PER_MINUTE_RETRY_SECONDS = 15.0
REFUSED_KEY = re.compile(r"api[_ -]?key|authentication|unauthorized", re.IGNORECASE)


class ProviderError(Exception):
    """One failed attempt at a request, before any retry."""

    def __init__(
        self,
        kind: ErrorKind,
        message: str,
        *,
        status: int | None = None,
        unexplained: bool = False,
        max_retries: int | None = None,
    ) -> None:
        super().__init__(message)
        self.kind, self.status, self.unexplained, self.max_retries = kind, status, unexplained, max_retries
        self.detail = message
        """All that the provider said, codes and fields included."""
        self.window: int | None = None
        self.prompt_tokens: int | None = None
        self.retry_after: float | None = None
        self.too_many_bytes = False
        """The request may be over a limit in bytes, whatever its size in tokens."""
        self.affordable_tokens: int | None = None
        """The longest reply that the account's credit would pay for."""


class ConnectionBrokenError(ProviderError):
    """The connection failed after it was made."""

    def __init__(self, reason: str) -> None:
        super().__init__("transient", f"The connection broke: {reason}")


def classify(status: int | None, body: Any, headers: Mapping[str, str] | None = None) -> ProviderError:
    """`status` is None for an error inside a stream, which may carry a code of its own."""
    message, code = _unwrap(body, 0)
    detail = f"{message} {body if isinstance(body, str) else json.dumps(body, ensure_ascii=False)}"[:20_000]
    status = status or code
    own = QUOTED_REQUEST.split(detail, 1)[0]
    kind = _kind(status, own)
    explained = THROTTLED.search(own) or NOT_ABOUT_SIZE.search(own)
    unexplained = kind in ("fatal", "output_reserve") and status in (400, 413, 422) and not explained
    shown = " ".join(clean_text(re.sub(r"<[^>]{0,200}>", " ", message) if "</" in message else message).split())
    error = ProviderError(kind, shown or f"HTTP {status}", status=status, unexplained=unexplained)
    error.detail = detail
    if kind in ("overflow", "output_reserve"):
        window, error.prompt_tokens = _first_number(WINDOW, own), _first_number(PROMPT, own)
        error.window = window if window and window >= MIN_WINDOW_TOKENS else None
    error.too_many_bytes = _is_about_bytes(status, own) or (status == 413 and kind == "overflow" and not error.window)
    error.affordable_tokens = _first_number(AFFORDABLE, own)
    error.retry_after = _retry_after(headers or {}, detail)
    return error


def _kind(status: int | None, detail: str) -> ErrorKind:
    """Throttling is ruled out before overflow, because its messages mention tokens too."""
    if PER_MINUTE_QUOTA in detail:
        return "rate_limit"
    if status == 402 or QUOTA.search(detail):
        return "quota"
    if status == 429 or THROTTLED.search(detail):
        # One request above the per-minute limit stays above it.
        return "fatal" if status == 413 or "Request too large" in detail else "rate_limit"
    if status in (401, 403):
        return "auth"
    is_about_images = ABOUT_IMAGES.search(detail) and not ABOUT_TOKENS.search(detail)
    if _is_about_bytes(status, detail) or (is_about_images and OVERFLOW.search(detail)):
        return "fatal"
    if OVERFLOW.search(detail) and (WINDOW.search(detail) or not re.search(r"max_\w*tokens", detail)):
        return "overflow"
    if MENTIONS_OUTPUT.search(detail) and OUTPUT_TOO_LARGE.search(detail) and "budget_tokens" not in detail:
        return "output_reserve"
    if status is not None and (status in (408, 409, 425) or (status >= 500 and status != 501)):
        return "transient"
    if REFUSED_KEY.search(detail):
        return "auth"
    return "transient" if status is None and (BUSY.search(detail) or "invalid_" not in detail) else "fatal"


def _is_about_bytes(status: int | None, detail: str) -> bool:
    return (status == 413 or ABOUT_BYTES.search(detail) is not None) and not ABOUT_TOKENS.search(detail)


def _unwrap(body: Any, depth: int) -> tuple[str, int | None]:
    """The message and the HTTP-like code, from whichever envelope they came in."""
    if isinstance(body, str) and body.lstrip().startswith(("{", "[")) and depth < 6:
        try:
            return _unwrap(json.loads(body), depth + 1)
        except (ValueError, RecursionError):
            return body, None
    if isinstance(body, list) and body and depth < 6:
        return _unwrap(body[0], depth + 1)
    if not isinstance(body, dict) or depth >= 6:
        return str(body or ""), None
    inner = next((body[key] for key in ("error", "message", "detail", "msg") if body.get(key)), None)
    message, code = _unwrap(inner, depth + 1) if inner is not None else (json.dumps(body, ensure_ascii=False), None)
    if isinstance(metadata := body.get("metadata"), dict) and metadata.get("raw"):
        message = f"{message}: {_unwrap(metadata['raw'], depth + 1)[0]}"
    own = str(body.get("code") or body.get("status"))
    return message, code or (int(own) if re.fullmatch(r"[45][0-9][0-9]", own) else None)


def _first_number(pattern: re.Pattern[str], text: str) -> int | None:
    if not (found := pattern.search(text)):
        return None
    return int(next(filter(None, found.groups())).replace(",", "").lower().replace("k", "000")[:12])


def _retry_after(headers: Mapping[str, str], detail: str) -> float | None:
    try:
        if value := headers.get("retry-after-ms"):
            return max(0.0, float(value) / 1000)
        if value := headers.get("retry-after"):
            seconds = float(value) if value[0].isdigit() else parsedate_to_datetime(value).timestamp() - time.time()
            return max(0.0, seconds)
    except (ValueError, OverflowError):
        return None
    if PER_MINUTE_QUOTA in detail:
        return PER_MINUTE_RETRY_SECONDS
    found = re.search(r"(?:again|retry) in (\d+(?:\.\d+)?) ?(ms|s)", detail)
    return float(found[1]) / (1000 if found[2] == "ms" else 1) if found else None
