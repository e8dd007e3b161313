"""One measured figure, beside its target."""

from typing import NamedTuple


class Figure(NamedTuple):
    name: str
    value: float | str
    unit: str
    target: str = ""
    met: bool | None = None
