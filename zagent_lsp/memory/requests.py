"""Finds what a prompt asks to be remembered. "Remember to run the tests" and a question ask no such thing."""

import re
from typing import Literal, NamedTuple

Scope = Literal["project", "user"]

PROMPT_CHARACTERS = 20_000
"""Of a longer prompt, this many are read at each end."""
REQUEST = re.compile(
    r"""
    (?: ^ (?:[-*] \s | \d+[.)] \s)? | (?<=[.!?;,:。！？；，：]) | \s and (?=\s) ) \ ?   # where a clause starts
    (?: (?:please|also|and|ok|just|always) ,? \s ){0,3}
    (?:
        remember (?:
            \s that\b :?
          | (?:\s (?:this | the \s following))? (?:\s for \s \w+ (?:\s \w+)?)? \s? [:,]
          | \s [-–—] \s
          | \s (?= (?: I | we | my | our | to \s (?:always|never) | the \s (?:\S+ \s){1,4} (?:is|are) )\b )
        )
      | (?:请你?|帮我|你要|一定要|另外|还要){0,2} 记住 (?![了吗过]) [:：,，]?
    )
    """,
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
QUOTED = re.compile(r"```.*?(?:```|\Z)|^>.*?$", re.DOTALL | re.MULTILINE)
LOGIN_FORM = re.compile(
    r"(true|false|bool|boolean)\b\W*$|(密码|我)\W?的?(功能|选项|按钮|复选框)", re.IGNORECASE | re.MULTILINE
)
"""What follows the word in pasted code, or in talk of a "remember me" box."""
SENTENCE_END = re.compile(r"[.!?](?=\s|$)|[。！？\n]")
EVERYWHERE = re.compile(r"\b(all|every|any)( of)?( my)? (projects?|repos?)\b|所有项目|全局记", re.IGNORECASE)


class Request(NamedTuple):
    fact: str
    scope: Scope


def requested(prompt: str) -> list[Request]:
    """A fact runs to the end of its paragraph, or to the next request."""
    text = QUOTED.sub("", prompt.replace("\r\n", "\n"))
    if len(text) > 2 * PROMPT_CHARACTERS:
        text = f"{text[:PROMPT_CHARACTERS]}\n\n{text[-PROMPT_CHARACTERS:]}"
    text = "\n".join(" ".join(line.split()) for line in text.split("\n"))
    marks, found = list(REQUEST.finditer(text)), []
    for mark, end in zip(marks, [*(later.start() for later in marks[1:]), len(text)], strict=False):
        fact = text[mark.end() : end].strip().partition("\n\n")[0].rstrip(",，;；")
        ending = SENTENCE_END.search(fact)
        if fact and not LOGIN_FORM.match(fact) and not (ending and ending[0] in "?？"):
            lead = SENTENCE_END.split(text[max(0, mark.start() - 100) : mark.end()])[-1]
            found.append(Request(fact, "user" if EVERYWHERE.search(f"{lead} {fact}") else "project"))
    return found
