"""Full-text search, ranked by SQLite FTS5's BM25. Chinese has no spaces, so it is indexed as overlapping pairs."""

import re
import threading
import unicodedata
from collections.abc import Iterable

CJK = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\u0e00-\u0e7f\U00020000-\U0003134f"
TOKEN = re.compile(rf"([{CJK}]+)|([^\W_{CJK}]+)")
CJK_RUN = re.compile(rf"[{CJK}]+")
MAX_TERMS = 32
MAX_CANDIDATES = 400
COMMON_AT = 50
"""A word in this many texts is common, and the counting stops."""
QUERY_CHARACTERS = 4000
COMMON = frozenset(
    "a an and are as at be but by can could do does for from has have how i if in is it its me my no not of on "
    "or our please should so that the their them then there these this to us was we what when where which who "
    "why will with would you your 什么 怎么 我们 这个 那个 一个 可以 一下 帮我 是什 请问".split()
)


def words(text: str) -> list[str]:
    found: list[str] = []
    for run, word in TOKEN.findall(unicodedata.normalize("NFKC", text).lower()):
        found += [word] if word else _pairs(run) or [run]
    return found


def terms(query: str, max_terms: int = MAX_TERMS) -> list[str]:
    """The words of a query that are worth looking for. A long one has its point at the start or at the end."""
    half = QUERY_CHARACTERS // 2
    ends = query if len(query) <= QUERY_CHARACTERS else f"{query[:half]} {query[-half:]}"
    found = list(dict.fromkeys(word for word in words(ends) if word not in COMMON))
    return found if len(found) <= max_terms else found[: max_terms // 2] + found[-(max_terms // 2) :]


def excerpt(text: str, query: str, width: int) -> str:
    """The stretch around the query itself, or else around the rarest of its words."""
    lowered = text.lower()
    counts = {term: lowered.count(term) for term in terms(query)}
    present = sorted((term for term in counts if counts[term]), key=counts.__getitem__)
    at = next((index for term in (query.strip().lower(), *present) if (index := lowered.find(term)) >= 0), 0)
    start = max(0, at - width // 3)
    opening, closing = "…" if start > 0 else "", "…" if start + width < len(text) else ""
    return opening + " ".join(text[start : start + width].split()) + closing


def _pairs(run: str) -> list[str]:
    return [run[index : index + 2] for index in range(len(run) - 1)]


def _spaced(text: str) -> str:
    if text.isascii():
        return text
    # The last character stands alone too, so that a query of one character finds it wherever it is.
    return CJK_RUN.sub(lambda run: f" {' '.join(_pairs(run[0]))} {run[0][-1]} ", unicodedata.normalize("NFKC", text))


def _phrase(term: str) -> str:
    return f'"{term}"*' if len(term) == 1 and CJK_RUN.match(term) else f'"{term}"'


class Index:
    """A full-text index in memory, usable from any thread. It keeps no copy of the texts."""

    def __init__(self) -> None:
        import sqlite3

        self._lock = threading.Lock()
        self._keys: list[str] = []
        self._rows: dict[str, int] = {}
        self._database = sqlite3.connect(":memory:", check_same_thread=False)
        self._database.execute("CREATE VIRTUAL TABLE texts USING fts5(text, content='', tokenize='porter unicode61')")

    def add(self, texts: Iterable[tuple[str, str]]) -> None:
        """Takes keys and texts. A key that is already there is replaced."""
        with self._lock, self._database:
            for key, text in texts:
                self._rows[key] = len(self._keys)
                self._keys.append(key)
                row = (self._rows[key], _spaced(text).replace("\0", " ").encode(errors="replace").decode())
                self._database.execute("INSERT INTO texts (rowid, text) VALUES (?, ?)", row)

    def remove(self, keys: Iterable[str]) -> None:
        with self._lock:
            for key in keys:
                self._rows.pop(key, None)

    def search(self, query: str, limit: int) -> list[str]:
        """Keys, best first. Whatever the query holds is text, never FTS5 syntax."""
        phrases = [_phrase(term) for term in terms(query, MAX_CANDIDATES)]
        with self._lock:
            if not (wanted := " OR ".join(phrases if len(phrases) <= MAX_TERMS else self._rarest(phrases))):
                return []
            statement = "SELECT rowid FROM texts WHERE texts MATCH ? ORDER BY rank, rowid DESC LIMIT ?"
            rows = self._database.execute(statement, (wanted, limit + len(self._keys) - len(self._rows))).fetchall()
            return [self._keys[row] for (row,) in rows if self._rows.get(self._keys[row]) == row][:limit]

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def _rarest(self, phrases: list[str]) -> list[str]:
        statement = "SELECT count(*) FROM (SELECT 1 FROM texts WHERE texts MATCH ? LIMIT ?)"
        counts = {phrase: self._database.execute(statement, (phrase, COMMON_AT)).fetchone()[0] for phrase in phrases}
        return sorted(filter(counts.get, phrases), key=counts.__getitem__)[:MAX_TERMS]
