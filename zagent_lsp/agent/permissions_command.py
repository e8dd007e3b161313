"""The `/permissions` command: lists what the user has allowed at a prompt, and revokes it."""

from collections.abc import Iterator, Sequence

from zagent_lsp.api.wording import inline_code
from zagent_lsp.base.errors import UserError
from zagent_lsp.config.settings import RuleSetting
from zagent_lsp.permissions.grants import Grants

MAX_LISTED_SETTINGS = 50
USAGE = "`/permissions revoke N` takes one back. It also takes several numbers, a rule's text, or `all`."


async def run_permissions_command(grants: Grants, settings: Sequence[RuleSetting], arguments: str) -> str:
    # The stored ones come first, so that their numbers are the same in every session.
    granted = list(dict.fromkeys(grants.rules()))
    match arguments.split(maxsplit=1):
        case []:
            return "\n".join([*_list_grants(granted, grants), *_list_settings(settings)])
        case ["revoke", which]:
            rules = _select(granted, which, settings)
        case _:
            raise UserError(f"/permissions lists what you have allowed. {USAGE}")
    await grants.revoke(rules)
    return "\n".join(_describe_revoked(rule, settings) for rule in rules) or "There is nothing to revoke."


def _list_grants(granted: Sequence[str], grants: Grants) -> Iterator[str]:
    if not granted:
        yield "You have allowed nothing for this session, and nothing for good in this project."
        return
    stored = {rule for rule, _ in grants.stored()}
    yield "You have allowed:\n"
    for number, rule in enumerate(granted, 1):
        yield f"{number}. {inline_code(rule)}: {'always, in this project' if rule in stored else 'in this session'}"
    yield f"\n{USAGE}"


def _list_settings(settings: Sequence[RuleSetting]) -> Iterator[str]:
    if settings:
        yield "\nRules from settings, which you change there:\n"
    for rule in settings[:MAX_LISTED_SETTINGS]:
        yield f"- {rule.effect} {inline_code(rule.text)}: {inline_code(rule.source)}"
    if len(settings) > MAX_LISTED_SETTINGS:
        yield f"- {len(settings) - MAX_LISTED_SETTINGS:,} more, which `zagent-lsp doctor` lists"


def _select(granted: Sequence[str], which: str, settings: Sequence[RuleSetting]) -> Sequence[str]:
    if which == "all":
        return granted
    text = which if which in granted else which.strip("` ")
    if text in granted:
        return [text]
    by_number = {str(number): rule for number, rule in enumerate(granted, 1)}
    numbers = dict.fromkeys(which.replace(",", " ").split())
    if numbers and all(number in by_number for number in numbers):
        return [by_number[number] for number in numbers]
    if setting := next((rule for rule in settings if rule.text == text), None):
        raise UserError(f"That rule is a setting. Remove it from {setting.source}.")
    raise UserError(f"There is no grant {which[:80]!r}, so nothing was revoked. /permissions lists them.")


def _describe_revoked(rule: str, settings: Sequence[RuleSetting]) -> str:
    twin = next((setting for setting in settings if (setting.effect, setting.text) == ("allow", rule)), None)
    return f"- Revoked {inline_code(rule)}" + (f", but {inline_code(twin.source)} allows it too" if twin else "")
