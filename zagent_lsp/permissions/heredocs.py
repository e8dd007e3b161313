"""Takes the bodies of quoted here-documents out of a command before it is parsed.

They are only data, but they can be long, and the parser ends one at any line that begins with its terminator.
"""

import re

QUOTED_START = re.compile(
    r"""<<(?P<dash>-?)[ \t]*(?:(?P<quote>['"])(?P<end>\w[\w.-]*)(?P=quote)|\\(?P<escaped>\w+))(?=[ \t]|$)"""
)


def without_bodies(command: str, max_characters: int) -> tuple[str, list[int]]:
    """The shortened command, and the byte offset in it of each `<<` whose body was taken out.

    It gives up once more than `max_characters` are left. It looks only at lines: the caller has to confirm that each
    offset is a here-document, and not part of a string.
    """
    lines, kept, offsets = command.split("\n"), "", []
    at = 0
    while at < len(lines) and len(kept) <= max_characters:
        line = lines[at]
        if "<<" not in line:
            kept, at = f"{kept}{line}\n", at + 1
            continue
        start = QUOTED_START.search(line)
        if start is None or line.count("<") != 2 or line.endswith("\\"):
            break
        end = start["end"] or start["escaped"]
        rest = (text.lstrip("\t") if start["dash"] else text for text in lines[at + 1 :])
        if (length := next((index for index, text in enumerate(rest) if text == end), None)) is None:
            break
        kept += line[: start.start()]
        offsets.append(len(kept.encode(errors="replace")))
        kept, at = f"{kept}<<'{end}'{line[start.end() :]}\n.\n{end}\n", at + length + 2
    return kept + "\n".join(lines[at:]), offsets
