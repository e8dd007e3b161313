"""The slash commands that every session has. No skill or server can take their names."""

from collections.abc import Awaitable, Callable
from typing import get_args

from zagent_lsp.agent import checkpoints
from zagent_lsp.agent.core import SessionCore
from zagent_lsp.api.events import Cleared
from zagent_lsp.api.results import RewindScope
from zagent_lsp.base.errors import UserError
from zagent_lsp.base.messages import Mode
from zagent_lsp.context.breakdown import describe_report
from zagent_lsp.history.entries import ResetEntry, UserEntry
from zagent_lsp.history.view import active_branch
from zagent_lsp.ports.extension import Command, LocalReply
from zagent_lsp.ports.files import Reverted

PROMPTS_LISTED = 10


def commands_of(core: SessionCore) -> dict[str, Command]:
    def command(name: str, run: Callable[[SessionCore, str], Awaitable[str]], about: str, hint: str = "") -> Command:
        async def answer(arguments: str, _: object) -> LocalReply:
            return LocalReply(await run(core, arguments))

        return Command(name, about, answer, hint)

    own = (
        command("help", _help, "List the commands"),
        command("compact", _compact, "Summarise the conversation now", "[instructions]"),
        command("context", _context, "Show what fills the context window"),
        command("clear", _clear, "Start afresh; the log keeps everything"),
        command("undo", _undo, "Take back the last turn's file changes"),
        command("rewind", _rewind, "Go back to before an earlier prompt", "[N] [conversation|files|both]"),
        command("mode", _mode, "Show or change the permission mode", "[mode]"),
        command("model", _model, "Show or change the model", "[name]"),
    )
    known: dict[str, Command] = {}
    for each in (*own, *(each for extension in core.kit.extensions for each in extension.commands(core))):
        known.setdefault(each.name, each)
    return known


async def _help(core: SessionCore, _: str) -> str:
    usages = ((f"/{each.name} {each.argument_hint}".strip(), each.description) for each in commands_of(core).values())
    lines = [f"- `{usage}`: {description}" for usage, description in usages]
    return "\n".join([*lines, "", "`@path` attaches a file, and `@path:10-20` some of its lines."])


async def _compact(core: SessionCore, instructions: str) -> str:
    await core.connect()
    await core.refresh_sections(new_turn=False)
    result = await core.engine.compact(instructions or None)
    if result.state != "completed":
        return f"Compaction {result.state}: {result.reason.rstrip('.')}. The conversation is as it was."
    return (
        f"Compacted {result.summarized_message_count} messages: "
        f"{result.pre_compact_token_count:,} tokens are now {result.post_compact_token_count:,}."
    )


async def _context(core: SessionCore, _: str) -> str:
    await core.try_to_connect()
    await core.refresh_sections(new_turn=False)
    return describe_report(await core.engine.report())


async def _clear(core: SessionCore, _: str) -> str:
    await core.engine.stop_compacting()
    core.history.append(ResetEntry(origin="user"))
    checkpoints.forget(core)
    core.publish(Cleared())
    await core.refresh_sections(new_turn=True)
    await core.run_start_hooks("clear")
    return "The conversation is cleared. The log keeps all of it."


async def _undo(core: SessionCore, _: str) -> str:
    return describe_reverted(await checkpoints.undo(core, None, dry_run=False))


async def _rewind(core: SessionCore, arguments: str) -> str:
    entries = reversed(active_branch(core.history.entries))
    prompts = [entry for entry in entries if isinstance(entry, UserEntry) and entry.origin == "user"]
    if not prompts:
        raise UserError("There is no prompt to go back to.")
    number, scope = [*arguments.split(), "both", "both"][:2]
    scopes: dict[str, RewindScope] = {each: each for each in get_args(RewindScope)}
    if not (number.isdecimal() and len(number) < 9 and 1 <= int(number) <= len(prompts) and scope in scopes):
        lines = [f"{n}. {' '.join(each.text.split())[:80]}" for n, each in enumerate(prompts[:PROMPTS_LISTED], 1)]
        return "\n".join(["`/rewind N [conversation|files|both]` goes back to before prompt N:", "", *lines])
    prompt = prompts[int(number) - 1]
    reverted = await checkpoints.rewind(core, prompt.turn_id or "", scopes[scope], dry_run=False)
    return f"Rewound to before: {' '.join(prompt.text.split())[:200]}\n\n{describe_reverted(reverted)}"


async def _mode(core: SessionCore, name: str) -> str:
    modes: dict[str, Mode] = {each.lower(): each for each in get_args(Mode)}
    if name and name.lower() not in modes:
        raise UserError(f"There is no mode {name[:80]!r}. The modes are: {', '.join(modes.values())}.")
    if name:
        core.configure(mode=modes[name.lower()])
    return f"The mode is {core.mode}. The modes are: {', '.join(modes.values())}."


async def _model(core: SessionCore, name: str) -> str:
    if name:
        await core.supplier.model(name, core.settings)
        core.configure(model=name)
        return f"The model is now {name}."
    choices = ", ".join(await core.supplier.models(core.settings)) or "none found"
    return f"The model is {core.model_name or 'not set'}. On offer: {choices}."


def describe_reverted(reverted: Reverted) -> str:
    lines = [f"- Took back {path}" for path in reverted.files]
    lines += [f"- Left {path} as it is: it has changed since, in the same place" for path in reverted.conflicts]
    return "\n".join(lines) or "No file was changed."
