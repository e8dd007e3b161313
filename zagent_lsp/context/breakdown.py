"""What fills the window, by part."""

from collections import Counter
from collections.abc import Mapping, Sequence

from zagent_lsp.api.results import ContextReport
from zagent_lsp.base.messages import ToolSpec
from zagent_lsp.context.budget import TokenCount
from zagent_lsp.context.meter import TokenMeter
from zagent_lsp.history.entries import AssistantEntry, NoteEntry, ResultEntry, UserEntry
from zagent_lsp.history.render import MessageEntry
from zagent_lsp.history.view import View

LABELS = {
    "system": "system prompt",
    "tools": "tool schemas",
    "mcpTools": "MCP tool schemas",
    "instructions": "project instructions",
    "user": "your messages",
    "assistant": "replies",
    "toolResults": "tool results",
    "notes": "attachments and notes",
    "other": "reported by the provider beyond our count",
}


def breakdown(view: View, tools: Sequence[ToolSpec], count: TokenCount, meter: TokenMeter) -> dict[str, int]:
    """The parts add up to `count.tokens`."""
    parts: Counter[str] = Counter(system=meter.size(view.preamble[0]))
    for tool in tools:
        parts["mcpTools" if tool.name.startswith("mcp__") else "tools"] += meter.size(tool)
    sections = [section for section in view.sections if section.target == "meta_user"]
    tokens, characters = sum(map(meter.size, view.preamble[1:])), sum(len(section.text) for section in sections)
    for section in sections:
        share = tokens * len(section.text) // max(1, characters)
        parts[section.name.partition(":")[0]] += share
        tokens, characters = tokens - share, characters - len(section.text)
    parts["summary"] = count.compacted
    for item, size in zip(view.items, count.sizes, strict=False):
        parts[_part_of(item.entry)] += size
    parts["other"] = count.tokens - parts.total()
    return {name: size for name, size in parts.items() if size}


def _part_of(entry: MessageEntry) -> str:
    match entry:
        case UserEntry():
            return "user"
        case AssistantEntry():
            return "assistant"
        case ResultEntry():
            return "toolResults"
        case NoteEntry():
            return "notes"


def describe_parts(parts: Mapping[str, int]) -> str:
    return ", ".join(f"{LABELS.get(name, name)} {size:,}" for name, size in Counter(parts).most_common(5))


def describe_report(report: ContextReport) -> str:
    usage, share = report.usage, report.tokens / report.window
    cost = "" if usage.cost is None else f", ${usage.cost:.4f}"
    return "\n".join(
        [
            f"Context: {report.tokens:,} of {report.window:,} tokens ({share:.0%}, counted by {report.counter}). "
            f"Compaction is due at {report.threshold:,}.",
            "",
            *(f"- {LABELS.get(name, name)}: {size:,}" for name, size in report.parts.items()),
            "",
            f"This session: {usage.input_tokens:,} tokens in ({usage.cached_tokens:,} cached), "
            f"{usage.output_tokens:,} out{cost}.",
        ]
    )
