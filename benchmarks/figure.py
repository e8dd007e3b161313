"""One measured figure, beside its target."""

from typing import NamedTuple


class Figure(NamedTuple):
    name: str
    value: float | str
    unit: str
    target: str = ""
    met: bool | None = None


def at_most(name: str, value: float, unit: str, limit: float, target: str = "") -> Figure:
    return Figure(name, value, unit, target or f"≤ {limit:,g}", value <= limit)


def tenfold(name: str, value: float, unit: str, at_a_tenth: float) -> Figure:
    return at_most(name, value, unit, 12 * at_a_tenth, "10× (20% for noise)")
