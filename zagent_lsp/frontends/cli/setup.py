"""`zagent-lsp setup EDITOR`: prints the set-up for an editor that has no plugin. It changes no file."""

import argparse
import json
import os
import shutil
import sys
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from zagent_lsp.base.decoding import read_text
from zagent_lsp.base.errors import UserError
from zagent_lsp.config.app_dirs import AppDirs

SERVER, PROGRAM = "zagent", "zagent-lsp"
SNIPPETS = {"emacs": "emacs/zagent.el", "nvim": "nvim.lua"}
ACP_SETTINGS = {
    "zed": "Zed's settings.json (`zed: open settings file`). Then pick zagent under + in the agent panel.",
    "jetbrains": "~/.jetbrains/acp.json. Then pick zagent in the AI Chat tool window.",
}
PACKAGED, CHECKED_OUT = Path(__file__).with_name("editors"), Path(__file__).parents[3] / "editors"

Servers = list[str | dict[str, str | list[str]]]
"""A language's servers, each a name or a table that picks features."""


class Language(msgspec.Struct, rename="kebab"):
    name: str
    language_servers: Servers | None = None


class Languages(msgspec.Struct, rename="kebab"):
    """As much of a languages.toml as matters here."""

    language: list[Language] = []
    language_server: dict[str, Any] = {}


def main(arguments: argparse.Namespace) -> int:
    if arguments.editor in ACP_SETTINGS:
        print(_acp_entry(arguments.editor))
        print(f"Merge this into {ACP_SETTINGS[arguments.editor]}", file=sys.stderr)
        return 0
    text = _helix(os.environ) if arguments.editor == "helix" else _shipped(SNIPPETS[arguments.editor])
    # It goes into a file that the editor reads as UTF-8, whatever the locale.
    sys.stdout.buffer.write(text.encode(errors="replace"))
    if not shutil.which(PROGRAM):
        print(f"{PROGRAM} is not on PATH. Put it there, or write its full path into this set-up.", file=sys.stderr)
    return 0


def _acp_entry(editor: str) -> str:
    """With a full path, since an editor that was started from the desktop may not have the shell's PATH."""
    found = shutil.which(PROGRAM)
    command, *arguments = [os.path.abspath(found)] if found else [sys.executable, "-P", "-m", "zagent_lsp"]
    entry = {"command": command, "args": [*arguments, "acp"], "env": {}}
    return json.dumps({"agent_servers": {SERVER: {"type": "custom", **entry} if editor == "zed" else entry}}, indent=2)


def _helix(environ: Mapping[str, str]) -> str:
    """Valid when appended to the user's languages.toml: of two entries for a language, Helix takes the later list."""
    folder = _helix_folder(environ)
    own = _users_languages(folder / "languages.toml")
    lines = ["", f"# zagent-lsp: append all of this to {folder / 'languages.toml'}."]
    if SERVER not in own.language_server:
        lines += [f"[language-server.{SERVER}]", f'command = "{PROGRAM}"']
    for name, servers in _languages_without_zagent(tomllib.loads(_shipped("helix_servers.toml")), own):
        lines += ["", "[[language]]", f"name = {_toml(name)}", f"language-servers = {_toml([*servers, SERVER])}"]
    lines += ["", f"# Merge these lines into {folder / 'config.toml'}:", "#"]
    lines += (f"# {line}".rstrip() for line in _shipped("helix/config.toml").splitlines())
    return "\n".join([*lines, ""])


def _languages_without_zagent(built_in: dict[str, Servers], own: Languages) -> Iterator[tuple[str, Servers]]:
    """In Helix's order, the user's languages last, since a later language wins a file type that two claim."""
    lists = dict(built_in)
    for language in own.language:
        earlier = lists.pop(language.name, [])
        lists[language.name] = earlier if language.language_servers is None else language.language_servers
    for name, servers in lists.items():
        if SERVER not in (server if isinstance(server, str) else server.get("name") for server in servers):
            yield name, servers


def _helix_folder(environ: Mapping[str, str]) -> Path:
    if os.name == "nt" and "APPDATA" in environ:
        return Path(environ["APPDATA"]) / "helix"
    return AppDirs.of(environ).config.with_name("helix")


def _users_languages(path: Path) -> Languages:
    try:
        return msgspec.convert(tomllib.loads(read_text(path)), Languages)
    except FileNotFoundError:
        return Languages()
    except (OSError, ValueError, RecursionError, UserError) as error:
        raise UserError(f"Cannot read {path}: {error}. Fix it first, so that your own servers are kept.") from None


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{key} = {_toml(member)}' for key, member in value.items())} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False)


def _shipped(name: str) -> str:
    """Building a wheel copies the repository's set-ups for Emacs and Helix into the package."""
    return ((PACKAGED if (PACKAGED / name).exists() else CHECKED_OUT) / name).read_text(encoding="utf-8")
