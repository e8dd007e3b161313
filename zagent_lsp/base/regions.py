"""Some whole lines of a text, with the text that they are part of."""

from typing import NamedTuple


class Region(NamedTuple):
    """`lines[start:end]`. Lines have no line ends."""

    lines: list[str]
    start: int
    end: int

    @property
    def before(self) -> list[str]:
        return self.lines[: self.start]

    @property
    def inside(self) -> list[str]:
        return self.lines[self.start : self.end]

    @property
    def after(self) -> list[str]:
        return self.lines[self.end :]

    @property
    def text(self) -> str:
        return "".join(f"{line}\n" for line in self.inside)

    def replaced(self, new: list[str]) -> "Region":
        return Region([*self.before, *new, *self.after], self.start, self.start + len(new))
