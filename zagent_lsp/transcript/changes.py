"""The changes that turn one list of items into another."""

from collections.abc import Sequence

from msgspec.structs import replace

from zagent_lsp.api.transcript import (
    AddItem,
    AppendText,
    Change,
    Item,
    ReasoningItem,
    RemoveItem,
    TextItem,
    ToolItem,
    UpdateItem,
)


def changes_between(old: Sequence[Item], new: Sequence[Item]) -> list[Change]:
    """The items that both lists have must be in the same order. Both lists reach to the end of the transcript."""
    old_by_id, new_ids = {item.id: item for item in old}, {item.id for item in new}
    changes: list[Change] = [RemoveItem(item.id) for item in old if item.id not in new_ids]
    added: list[Item] = []
    for item in new:
        if (previous := old_by_id.get(item.id)) is None:
            added.append(item)
            continue
        changes += (AddItem(addition, before=item.id) for addition in added)
        added.clear()
        if previous != item:
            changes.append(_update(previous, item))
    return changes + [AddItem(addition) for addition in added]


def _update(old: Item, new: Item) -> Change:
    can_grow = isinstance(new, TextItem | ReasoningItem | ToolItem)
    if can_grow and new.text.startswith(old.text) and replace(old, text=new.text) == new:
        return AppendText(new.id, new.text[len(old.text) :])
    return UpdateItem(new)
