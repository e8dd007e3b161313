"""Recognises a placeholder, such as `# ... the rest is unchanged ...`, that a model wrote in place of real text."""

import re
from collections import Counter

from zagent_lsp.workspace.diff import hunks

MAX_PLACEHOLDER_CHARACTERS = 200
MANY_LINES = 5

ELLIPSIS = re.compile(r"\.\.\.|…")
COMMENT_START = re.compile(r"""\{?/\*+|//+|\#+|<!--|--|;+|%+|\(\*|\"\"\"|'''|[(\[<](?=[ .…a-zA-Z])""")
TRAILING_COMMENT = re.compile(r"(?:\.\.\.|pass)\s+(#.*)|.*\{\s*(/\*.*\*/)\s*\}[;,]?")
SUBJECT = (
    r"(?:code|file|functions?|methods?|class(?:es)?|imports?|contents?|lines|logic|implementation|body|tests|"
    r"module|config\w*|settings|fields|entries|sections?|styles|routes|cases|definitions|document|text|script)"
)
STANDS_FOR_TEXT = re.compile(
    rf"\b(?:(?:rest|remainder) of (?:the |your |this )?(?:\w+ )?{SUBJECT}"
    rf"|(?:existing|remaining|previous|original|other) (?:\w+ )?{SUBJECT}(?: (?:goes? )?here| below| above)?\W*$"
    r"|(?:unchanged|unmodified|untouched|omitted|elided|truncated)(?: \w+){0,2}\W*$"
    r"|(?:remains?|stays?|is|are) the same\W*$|same as (?:before|above)\W*$|as (?:before|is)\W*$|for brevity"
    r"|no changes?(?: here| below| above| needed)?\W*$|keep (?:the |all )?(?:existing|rest))"
    r"|(?:其余|其他|其它|剩余|以下|原有).*(?:不变|省略|相同)|省略",
    re.IGNORECASE,
)
BESIDE_AN_ELLIPSIS = re.compile(
    r"\b(?:rest|remain\w*|existing|previous|original|other|same|more|unchanged|omitted|etc|so on|snip|continues?)\b",
    re.IGNORECASE,
)
OUR_OWN_NOTES = re.compile(
    r"\[\.\.\. [\d,]+ (?:more characters in this line|characters left out)|^\[Lines \d+-\d+ of [\d,]+\. Read on"
)
"""What Read and the result cap put in place of text that they leave out."""


def is_placeholder(line: str) -> bool:
    """Whether the line has the shape of one. A real comment can have it too: `find_elision` tells them apart."""
    line = line.strip()
    if "[" in line and OUR_OWN_NOTES.search(line):
        return True
    if len(line) > MAX_PLACEHOLDER_CHARACTERS:
        return False
    if trailing := TRAILING_COMMENT.fullmatch(line):
        line = trailing[1] or trailing[2]
    comment = COMMENT_START.match(line)
    words = line[comment.end() :].strip(" */}->)]\"'") if comment else line
    if ELLIPSIS.match(words):
        rest = ELLIPSIS.sub("", words).strip()
        if not comment:
            # `...rest,` and `...(other)` are JavaScript, and a lone `...` is Python or YAML.
            return words.lstrip(".…").startswith(" ") and bool(BESIDE_AN_ELLIPSIS.search(rest))
        return not rest or words.endswith(("...", "…")) or _mentions_text(rest)
    if not comment:
        return False
    return _mentions_text(words) if words.endswith(("...", "…")) else bool(STANDS_FOR_TEXT.search(words))


def find_elision(old: str, new: str) -> str | None:
    """The line of `new` that stands for text of `old` which `new` drops, if there is one.

    A comment that `old` has too is no placeholder, and neither is one beside which nothing is lost.
    """
    old_lines, new_lines = _significant_lines(old), _significant_lines(new)
    placeholders = [line for line in Counter(new_lines) - Counter(old_lines) if is_placeholder(line)]
    if not placeholders:
        return None
    kept, suspects = set(new_lines), set(placeholders)
    for hunk in hunks(old_lines, new_lines):
        added = new_lines[hunk.new_start : hunk.new_end]
        if found := [line for line in added if line in suspects]:
            lost = [line for line in old_lines[hunk.start : hunk.end] if not COMMENT_START.match(line)]
            written = len(added) - len(found)
            if len(lost) > written or sum(line not in kept for line in lost) >= max(MANY_LINES, written // 2):
                return found[0]
    # The placeholder may stand elsewhere than the text that it replaces.
    return placeholders[0] if len(old_lines) >= 2 * len(new_lines) + MANY_LINES else None


def _mentions_text(words: str) -> bool:
    return bool(BESIDE_AN_ELLIPSIS.search(words) or STANDS_FOR_TEXT.search(words))


def _significant_lines(text: str) -> list[str]:
    """Blank lines and lone brackets match anywhere, which would split one loss into many."""
    return [line for line in map(str.strip, text.split("\n")) if line.strip("{}[]();,")]
