"""Holds back the settings that the user has not trusted, while a configuration is loaded."""

from collections.abc import Sequence
from pathlib import Path

from zagent_lsp.config import trust
from zagent_lsp.config.app_dirs import AppDirs
from zagent_lsp.config.layer import Layer
from zagent_lsp.config.settings import TrustRequest


class TrustGate:
    """Judges groups of layers. Each group has a digest of its own, so a change in one leaves the others trusted."""

    def __init__(self, dirs: AppDirs) -> None:
        self.trusted: list[Layer] = []
        self.waiting: list[Layer] = []
        self._dirs = dirs
        self._known: dict[Path, set[str]] = {}
        """The trusted digests of each owner."""
        self._digests: list[tuple[Path, str]] = []

    @property
    def files(self) -> list[Path]:
        """The trust records that the verdicts depend on."""
        return [trust.trust_file(self._dirs, owner) for owner in self._known]

    def admit(self, owner: Path, layers: Sequence[Layer], whole: Sequence[Layer] = ()) -> bool:
        """Whether the group may apply. `whole` is the group with nothing turned off: trust in that covers a part."""
        group = [layer for layer in layers if layer.needs_trust]
        if not group:
            return True
        if owner not in self._known:
            self._known[owner] = trust.trusted_digests(self._dirs, owner)
        digest = trust.digest_of(group)
        wider = trust.digest_of([layer for layer in whole if layer.needs_trust]) if whole else digest
        if self._known[owner] & {digest, wider}:
            self.trusted += group
            return True
        self.waiting += group
        self._digests.append((owner, digest))
        return False

    def request(self, root: Path) -> TrustRequest | None:
        if not self.waiting:
            return None
        items = tuple(item for layer in self.waiting for item in trust.describe(layer))
        names_model = any(path[0] in ("model", "models") for layer in self.waiting for path in layer.values)
        return TrustRequest(root, tuple(self._digests), items, names_model)
