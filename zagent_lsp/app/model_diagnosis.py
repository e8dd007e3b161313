"""The part of `doctor` that is about models: the endpoint, the name, the window and what rejections have taught."""

import difflib
import time
from collections.abc import AsyncIterator, Iterator

from zagent_lsp.api.results import Finding
from zagent_lsp.app.live_check import check_live
from zagent_lsp.base.errors import UserError
from zagent_lsp.config.settings import Settings
from zagent_lsp.context.budget import Budget
from zagent_lsp.providers.catalogue import LIST_SECONDS, Providers
from zagent_lsp.providers.discovery import find_model, list_models, server_of
from zagent_lsp.providers.errors import MAX_MESSAGE_CHARACTERS, ProviderError
from zagent_lsp.providers.remote import RemoteModel

MAX_NAMES_SHOWN = 20
MAX_REASON_CHARACTERS = 200


async def diagnose_models(providers: Providers, settings: Settings, *, live: bool) -> AsyncIterator[Finding]:
    """With `live`, the session's model is sent a few real requests."""
    opened = []
    others = dict.fromkeys(name for name in (settings.summary_model, settings.subagent_model) if name)
    for name in dict.fromkeys([settings.model, *others]):
        try:
            model = await providers.open(name, settings)
            await model.connection.open()
        except UserError as error:
            yield Finding("model", str(error), "problem")
            continue
        opened.append(model)
        endpoint, is_main = model.endpoint, name == settings.model
        key = f"key from {endpoint.key_origin}" if endpoint.key else "no key"
        yield Finding("model", f"{endpoint.model} at {endpoint.address} ({endpoint.api} API, {key})")
        yield await _check_endpoint(model, will_be_tried=live and is_main)
        window = await _window(model, settings)
        for notice in model.notices:
            yield Finding("model", notice, "note")
        if is_main:
            yield window
        if is_main and live:
            async for finding in check_live(providers, endpoint):
                yield finding
    await providers.lessons.sync()
    for finding in _lessons(providers, opened):
        yield finding


async def _check_endpoint(model: RemoteModel, *, will_be_tried: bool) -> Finding:
    endpoint = model.endpoint
    try:
        listed = await list_models(endpoint, model.connection, LIST_SECONDS)
    except ProviderError as error:
        reason = endpoint.redact(str(error))[:MAX_MESSAGE_CHARACTERS]
        if error.kind == "auth":
            return Finding("endpoint", f"the key was refused: {reason}", "problem", endpoint.key_hint)
        if error.status is None:
            return Finding("endpoint", reason, "problem")
        return Finding("endpoint", f"answers, but lists no models (HTTP {error.status})", "note")
    if entry := find_model(endpoint, listed):
        if retires := entry.get("retires_at"):
            return Finding("endpoint", f"answers, but retires {endpoint.model} on {str(retires)[:10]}", "note")
        return Finding("endpoint", f"answers, and lists {endpoint.model}")
    # Azure lists models, not the deployments that requests name. llama.cpp serves its one model under any name.
    if not listed or endpoint.preset == "azure" or (len(listed) == 1 and server_of(endpoint, listed[0]) == "llamacpp"):
        return Finding("endpoint", "answers")
    names = [entry["id"] for entry in listed]
    nearest = difflib.get_close_matches(endpoint.model, names, MAX_NAMES_SHOWN, cutoff=0)
    more = f", and {len(names) - len(nearest)} more" if len(names) > len(nearest) else ""
    text, hint = f"answers, but does not list {endpoint.model}", f"It serves: {', '.join(nearest)}{more}."
    if will_be_tried:
        return Finding("endpoint", text, "note", hint)
    return Finding(
        "endpoint", text, "problem", f"{hint}\nIf the name is an alias, `doctor --live` shows that it works."
    )


async def _window(model: RemoteModel, settings: Settings) -> Finding:
    limits = await model.limits()
    budget = Budget.of(settings.context, limits, model.learnt_window)
    size, threshold = f"{budget.window:,} tokens", f"compaction at {budget.threshold:,}"
    if budget.window == model.learnt_window:
        origin = "learnt"
    elif settings.context.window or model.endpoint.table.window:
        origin = "set"
    elif limits.window is None:
        return Finding("window", f"{size} (assumed); {threshold}", "note", "Set context.window if it is smaller.")
    elif limits.window == model.input_limit:
        origin = "the most input at the base price"
    else:
        origin = "discovered"
    return Finding("window", f"{size} ({origin}); {threshold}")


def _lessons(providers: Providers, opened: list[RemoteModel]) -> Iterator[Finding]:
    """Those of other models too, since a session may have switched to one."""
    active = {model.source: model.lessons for model in opened}
    records = [
        record
        for record in providers.lessons.records
        if record.source not in active or record.lesson in active[record.source]
    ]
    for record in records:
        until = time.strftime("%a %H:%M", time.localtime(record.expires))
        text = f"{record.model} {record.lesson.describe()} (until {until})"
        yield Finding("learnt", text, "note", f"From: {record.reason[:MAX_REASON_CHARACTERS]}")
    if records:
        yield Finding("learnt", "`zagent-lsp doctor --forget` clears these, in running sessions too", "note")
