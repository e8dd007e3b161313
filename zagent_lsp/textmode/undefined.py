"""Finds names that Python code uses and never defines. A model that writes one function often forgets its import."""

import builtins
import re
import symtable
import warnings
from collections.abc import Iterator

MAX_DEFINITIONS = 2000
"""symtable looks through all of them for each name."""
STAR_IMPORT = re.compile(r"^from \S+ import \*", re.MULTILINE)


def newly_undefined(before: str, after: str) -> list[str]:
    return sorted(_undefined(after) - _undefined(before))


def _undefined(source: str) -> set[str]:
    """Empty where that cannot be told."""
    try:
        with warnings.catch_warnings(action="ignore"):
            module = symtable.symtable(source, "<edit>", "exec")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return set()
    if len(module.get_children()) > MAX_DEFINITIONS:
        return set()
    symbols = [*module.get_symbols(), *(symbol for symbol in _symbols_below(module) if symbol.is_global())]
    defined = {symbol.get_name() for symbol in symbols if symbol.is_assigned() or symbol.is_imported()}
    used = {symbol.get_name() for symbol in symbols if symbol.is_referenced()}
    unknown = {name for name in used - defined if not hasattr(builtins, name) and not name.startswith("__")}
    return set() if STAR_IMPORT.search(source) else unknown


def _symbols_below(table: symtable.SymbolTable) -> Iterator[symtable.Symbol]:
    for child in table.get_children():
        yield from child.get_symbols()
        yield from _symbols_below(child)
