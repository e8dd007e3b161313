"""A gitignore pattern, matched name by name.

One regex for the whole pattern can backtrack for hours, and a project needs no trust to bring a deny rule.
"""

import fnmatch
import re
from collections.abc import Callable, Sequence

PIECE = re.compile(r"\\(.)|\[([!^]?+)(\]?+[^\]]*)\]|([\[\\])", re.DOTALL)
"""An escape, a class, or the start of one that does not end."""

Step = Callable[[str], object] | None
"""Whether a name fits. None is `**`."""


class PathPattern:
    """A compiled gitignore pattern."""

    def __init__(self, text: str, *, fold_case: bool) -> None:
        """Raises `ValueError`."""
        names = [name for name in text.split("/") if name]
        if names and "/" not in text.rstrip("/"):
            names.insert(0, "**")
        self._only_below = text.endswith("/")
        self._one_level = text.endswith("/*")
        if names[-1:] == ["**"]:
            names[-1:], self._only_below = ["*"] if self._only_below else [], True
        self._steps = [_step(name, re.IGNORECASE if fold_case else 0) for name in names]

    def last_step(self) -> Step:
        """The test for the name of the outermost path that it matches. None if that can have any name."""
        return next(filter(None, reversed(self._steps)), None)

    def covers(self, names: Sequence[str], *, widely: bool) -> bool:
        """It matches the path or a folder above it.

        With `widely`, `db/**` and `db/` match `db` too, and `db/*` matches more than one level.
        """
        taken = {0}
        for step in self._steps:
            if step is None:
                taken = set(range(min(taken), len(names) + 1))
            else:
                taken = {count + 1 for count in taken if count < len(names) and step(names[count])}
            if not taken:
                return False
        if self._one_level and not widely:
            return len(names) in taken
        return widely or not self._only_below or min(taken) < len(names)


def _step(name: str, flags: int) -> Step:
    return None if name == "**" else re.compile(fnmatch.translate(PIECE.sub(_for_fnmatch, name)), flags).match


def _for_fnmatch(piece: re.Match[str]) -> str:
    escaped, negated, members, unended = piece.groups()
    if unended:
        raise ValueError("a `[` is not closed" if unended == "[" else "a `\\` ends a name. Write paths with `/`")
    if escaped:
        return f"[{escaped}]" if escaped in "*?[" else escaped
    if "[:" in members or any(low > high for low, high in re.findall("(.)-(.)", members)):
        raise ValueError(f"`{piece[0][:40]}` is not a list of characters or ranges")
    return f"[{'!' if negated else ''}{members}]"
