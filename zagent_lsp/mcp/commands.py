"""What the user does with MCP servers in a session: the /mcp command, logins, and the servers' prompts."""

from collections.abc import Sequence
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from zagent_lsp.api.events import Warned
from zagent_lsp.base.errors import UserError
from zagent_lsp.mcp.names import tool_alias
from zagent_lsp.mcp.resources import offered_resources
from zagent_lsp.mcp.results import content_of
from zagent_lsp.mcp.server import Server
from zagent_lsp.ports.access import ApprovalRequest
from zagent_lsp.ports.extension import Command, LocalReply, PromptExpansion, split_arguments
from zagent_lsp.ports.files import Ask
from zagent_lsp.ports.session import SessionHandle

USAGE = "[restart | resources | login NAME | logout NAME]"
MAX_LISTED_RESOURCES = 200


async def manage(servers: Sequence[Server], footer: str, arguments: str, session: SessionHandle) -> LocalReply:
    """Runs /mcp. `footer` ends the list of servers."""
    verb, _, name = arguments.partition(" ")
    match verb:
        case "login":
            server = _named(servers, name.strip())
            server.require_login()
            session.spawn(partial(_log_in, server, session))
            return LocalReply(f"Opening the browser to log in to {server.setting.name}.")
        case "logout":
            return LocalReply(await _named(servers, name.strip()).log_out())
        case "resources":
            return LocalReply(_list_resources(servers, session))
        case "restart":
            for server in servers:
                server.revive(now=True)
        case _:
            pass
    lines = [f"- {server.describe()}" for server in servers]
    return LocalReply("\n".join([*lines, "", footer]) if lines else "No MCP server is set up, or none is trusted yet.")


async def offer_login(server: Server, ask: Ask, session: SessionHandle) -> None:
    """Runs in the background, so neither the question nor the browser holds up a turn."""
    name, host = server.setting.name, urlsplit(server.setting.url).hostname
    reason = f"The MCP server {name} at {host} needs you to log in. Allow opens your browser."
    question = ApprovalRequest("McpLogin", f"Log in to {name}", reason, {"server": name}, "medium")
    if (await ask(question)).decision == "deny":
        session.publish(Warned(f"The MCP server {server.describe()}"))
    elif server.needs_login:
        await _log_in(server, session)


def prompt_commands(servers: Sequence[Server]) -> list[Command]:
    return [
        Command(
            tool_alias(server.setting.name, prompt.name),
            " ".join((prompt.description or f"A prompt of {server.setting.name}").split())[:200],
            partial(_send_prompt, server, prompt),
            " ".join(field.name if field.required else f"[{field.name}]" for field in prompt.arguments or ()),
        )
        for server in servers
        for prompt in server.prompts
    ]


def _named(servers: Sequence[Server], name: str) -> Server:
    for server in servers:
        if server.setting.name == name:
            return server
    known = ", ".join(server.setting.name for server in servers) or "none"
    raise UserError(f"Name an MCP server that is in use: {known}.")


async def _log_in(server: Server, session: SessionHandle) -> None:
    name = server.setting.name

    def show_url(url: str) -> None:
        session.publish(Warned(f"Log in to {name} in your browser. If none opens, go to {url}"))

    try:
        if await server.require_login().log_in(show_url):
            server.reconnect()
            session.publish(Warned(f"Logged in to {name}. Its tools join the next turn."))
    except UserError as error:
        session.publish(Warned(str(error)))


def _list_resources(servers: Sequence[Server], session: SessionHandle) -> str:
    resources = list(offered_resources(servers, session))
    lines = [f"- `@{name}`: {resource.title or resource.name}" for name, resource in resources[:MAX_LISTED_RESOURCES]]
    if len(resources) > MAX_LISTED_RESOURCES:
        lines.append(f"- and {len(resources) - MAX_LISTED_RESOURCES:,} more")
    return "\n".join(lines) or "No MCP server lists a resource."


async def _send_prompt(server: Server, prompt: Any, arguments: str, _: SessionHandle) -> PromptExpansion:
    """The words go to the prompt's arguments in order, and the last takes all that are left."""
    fields = prompt.arguments or ()
    words, last = split_arguments(arguments), len(fields) - 1
    given = [*words[:last], " ".join(words[last:])]
    values = {field.name: value for field, value in zip(fields, given, strict=False) if value}
    if missing := [field.name for field in fields if field.required and field.name not in values]:
        raise UserError(f"The prompt {prompt.name} needs: {', '.join(missing)}.")
    result = await server.request(f"prompt {prompt.name}", lambda client: client.get_prompt(prompt.name, values))
    return PromptExpansion(content_of((message.content for message in result.messages), images=False)[0])
