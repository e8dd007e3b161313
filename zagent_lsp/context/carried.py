"""The facts that cross a compaction whatever its summary says. They come from the log, and no model rewrites them."""

from collections.abc import Sequence

from zagent_lsp.api.wording import todo_line
from zagent_lsp.context.meter import fit_text
from zagent_lsp.context.tokenizer import rough_count
from zagent_lsp.history.entries import UserEntry, entry_number
from zagent_lsp.history.view import CarriedState
from zagent_lsp.ports.facts import SkillUse
from zagent_lsp.ports.reads import ReadPolicy
from zagent_lsp.ports.tasks import Task

MAX_CONSIDERED_MESSAGES = 500
MESSAGE_FRAMING_TOKENS = 10
MIN_EXCERPT_TOKENS = 60
MAX_LISTED_FILES = 60


def carried_facts(
    carried: CarriedState,
    first_kept_id: str | None,
    tasks: Sequence[Task],
    reads: ReadPolicy,
    *,
    for_messages: int,
    for_skills: int,
) -> str:
    first_kept = entry_number(first_kept_id) if first_kept_id else None
    dropped = [entry for entry in carried.typed if first_kept is None or entry_number(entry.id) < first_kept]
    files = [path if carried.files[path] else f"{path} (deleted)" for path in reads.visible_names(carried.files)]
    if len(files) > MAX_LISTED_FILES:
        files = [f"({len(files) - MAX_LISTED_FILES} earlier ones)", *files[-MAX_LISTED_FILES:]]
    todos = "\n".join(f"- {todo_line(todo)}" for todo in carried.todos)
    parts = {
        "The user's earlier messages, word for word. What they ask still holds, unless done or changed since": (
            _messages(dropped, for_messages, newest_is_dropped=len(dropped) == len(carried.typed))
        ),
        "Files changed": fit_text("\n".join(f"- {file}" for file in files), max(for_skills, MIN_EXCERPT_TOKENS)),
        "To-do list (~ in progress)": fit_text(todos, max(for_messages, MIN_EXCERPT_TOKENS)),
        "Skills in use": _skills(list(carried.skills.values()), for_skills),
        "Running in the background": "\n".join(f"- {task.id}: {task.description[:200]}" for task in tasks),
    }
    return "\n\n".join(f"## {title}\n{text}" for title, text in parts.items() if text)


def _messages(dropped: Sequence[UserEntry], allowance: int, *, newest_is_dropped: bool) -> str:
    """The newest message always stays whole. The allowance goes to the first, then the rest from newest to oldest."""
    if not dropped:
        return ""
    chosen = {len(dropped) - 1: dropped[-1].text} if newest_is_dropped else {}
    order = [0, *range(len(dropped) - 1, max(0, len(dropped) - MAX_CONSIDERED_MESSAGES), -1)]
    too_long = []
    for index in order:
        if index in chosen:
            continue
        if (size := rough_count(dropped[index].text) + MESSAGE_FRAMING_TOKENS) <= allowance:
            chosen[index] = dropped[index].text
            allowance -= size
        elif index == 0 and allowance >= 2 * MIN_EXCERPT_TOKENS:
            chosen[0] = _excerpt(dropped[0], allowance // 2)
            allowance //= 2
        else:
            too_long.append(index)
    if too_long and allowance >= MIN_EXCERPT_TOKENS:
        chosen[too_long[0]] = _excerpt(dropped[too_long[0]], allowance)
    lines = [f"[{dropped[index].id}]\n{text}" for index, text in sorted(chosen.items())]
    if missing := len(dropped) - len(chosen):
        lines.append(f"({missing} more did not fit; Recall searches them.)")
    return "\n\n".join(lines)


def _excerpt(entry: UserEntry, tokens: int) -> str:
    return fit_text(entry.text, tokens, f"Recall {entry.id} has them")


def _skills(skills: Sequence[SkillUse], allowance: int) -> str:
    lines = []
    for skill in reversed(skills):
        if (size := rough_count(skill.body)) <= allowance:
            lines.append(f"### {skill.name}\n{skill.body}")
            allowance -= size
        else:
            lines.append(f"### {skill.name}\nLoad it again with Skill if you still need it.")
    return "\n".join(reversed(lines))
