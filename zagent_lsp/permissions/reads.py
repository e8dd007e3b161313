"""Implements the read policy, with the same decision that gives a Read call its verdict."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from zagent_lsp.base.decoding import read_text
from zagent_lsp.base.errors import UserError
from zagent_lsp.base.paths import real_path
from zagent_lsp.permissions.paths import PathJudge, as_prefixes, is_below
from zagent_lsp.permissions.rules import RuleSet
from zagent_lsp.ports.reads import Visibility


class SessionReadPolicy:
    """The `ReadPolicy` of one session."""

    def __init__(self, paths: PathJudge, deny: RuleSet, ask: RuleSet, allow: Callable[[], RuleSet]) -> None:
        self._paths, self._deny, self._ask, self._allow = paths, deny, ask, allow

    def visibility(self, path: Path, *, chosen: Sequence[Path] = (), approved: Sequence[Path] = ()) -> Visibility:
        return self._checker(list(map(real_path, chosen)), list(map(real_path, approved)))(path, real_path(path))

    def read_text(self, path: Path, max_bytes: int, *, chosen: Sequence[Path] = ()) -> str:
        if not (visibility := self.visibility(path, chosen=chosen)).shows_text:
            raise UserError(visibility.reason)
        return read_text(path, max_bytes)

    def visible_names(self, paths: Iterable[str]) -> list[str]:
        if self._deny.whole("Read"):
            return []
        if not (rules := self._deny.paths["Read"]):
            return list(paths)

        def is_denied(path: str) -> bool:
            path = path.replace(os.sep, "/")
            lowered = path.lower()
            return any(rule.fragment in lowered and rule.matches_path(path) for rule in rules)

        return [path for path in paths if not is_denied(path)]

    def text_filter(self, approved: Sequence[Path] = ()) -> Callable[[str], bool]:
        check = self._checker((), approved)

        def shows_text(name: str) -> bool:
            return self._paths.is_plainly_open(name) or check(Path(name), Path(name)).shows_text

        return shows_text

    def _checker(self, chosen: Sequence[Path], approved: Sequence[Path]) -> Callable[[Path, Path], Visibility]:
        """A function of a path and its target. `chosen` and `approved` are real."""
        allow, whole = self._allow(), self._ask.whole("Read")
        picked = as_prefixes([*chosen, *approved])
        answered = [(as_prefixes([top]), list(self._ask.for_path("Read", top))) for top in approved]

        def check(path: Path, target: Path) -> Visibility:
            is_picked = is_below(target, picked)
            waived = [rule for prefix, rules in answered if is_below(target, prefix) for rule in rules]
            # A bare `Read` rule asks about the model's choice of files, and here the user has made the choice.
            if whole and is_picked:
                waived.append(whole)
            visibility, _ = self._paths.classify(path, target, allow, in_workspace=is_picked, waived=waived)
            return Visibility.OPEN if visibility.shows_name and target in approved else visibility

        return check
