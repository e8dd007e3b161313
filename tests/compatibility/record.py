"""Records what a release offers and stores. It made tests/fixtures/released.

    python -m tests.compatibility.record PYTHON CHECKOUT FOLDER

PYTHON has CHECKOUT installed. The project is made in /tmp/v1, since its path is part of what is stored.
"""

import asyncio
import json
import os
import shutil
import stat
import sys
import tempfile
from pathlib import Path

from tests.compatibility.client import FEATURES
from tests.compatibility.surface import read_surface
from tests.support.model_server import ModelServer, call, calls
from tests.support.peer import PeerEditor
from tests.support.scratch import Scratch
from zagent_lsp.config.app_dirs import project_key

MADE_IN = "/tmp/v1/project"
FILES = {
    "plain.py": b"".join(b"line_%d = 0\n" % number for number in range(12)),
    "windows.txt": b"\xef\xbb\xbfone\r\ntwo\r\n",
    "latin.py": b"# coding: latin-1\nname = 'caf\xe9'\n",
    "wide.txt": "one\ntwo".encode("utf-16"),
    "folder/inner.txt": b"inner\n",
    "folder/data.bin": bytes(range(256)),
    "run.sh": b"echo run\n",
    "old.txt": b"old\n",
}


def edit(name, old, new):
    return call("Edit", file_path=name, old_string=old, new_string=new)


TURNS = (
    [edit("plain.py", "line_1 = 0", "line_1 = 1"), edit("plain.py", "line_6 = 0", "line_6 = 1")],
    [calls(edit("windows.txt", "two", "2"), edit("latin.py", "name", "word"), edit("wide.txt", "one", "1"))],
    [call("Write", file_path="new/deep/made.txt", content="made\n"), edit("plain.py", "line_10 = 0", "line_10 = 1")],
    [call("Move", file_path="old.txt", new_path="moved.txt"), edit("moved.txt", "old", "moved")],
    [call("Delete", file_path="folder"), call("Delete", file_path="run.sh"), call("Delete", file_path="link")],
    [call("Agent", description="Edit", prompt="Edit")],
)


def files_of(root):
    """What is in a project, in a form that JSON can hold."""
    return {
        path.relative_to(root).as_posix(): {"link": os.readlink(path)}
        if path.is_symlink()
        else {"bytes": path.read_bytes().decode("latin-1"), "executable": bool(path.stat().st_mode & stat.S_IXUSR)}
        for path in sorted(root.rglob("*"))
        if not path.is_dir()
    }


def install_sessions(recorded, scratch):
    """Copies a folder of sessions to where a server finds them, as if they had been made in this project."""
    folder = shutil.copytree(recorded, scratch.home / ".local/share/zagent/sessions" / project_key(scratch.root))
    for log in folder.rglob("*.jsonl"):
        log.write_bytes(log.read_bytes().replace(MADE_IN.encode(), scratch.root.as_posix().encode()))
    return folder


async def run_turns(python, scratch, model):
    """Each turn with the files before it. One more turn is undone, and then the session is compacted and forked."""
    for name, content in FILES.items():
        scratch.write(name, content)
    (scratch.root / "run.sh").chmod(0o755)
    (scratch.root / "link").symlink_to("plain.py")
    scratch.configure("[context]\nmin_retain_rounds = 0")
    model.script(edit("plain.py", "line_3 = 0", "line_3 = 1"), purpose="subagent")
    editor, turns = await PeerEditor(scratch, model).connect(python, FEATURES), []
    editor.handlers["zagent/editor/diagnostics"] = lambda _: {"diagnostics": []}
    for number, steps in enumerate(TURNS):
        before = files_of(scratch.root)
        model.script(*steps)
        turns.append({"turnId": (await editor.run(f"Prompt {number}. " + "Words. " * 60))["turnId"], "before": before})
    model.script(edit("plain.py", "line_8 = 0", "line_8 = 1"))
    await editor.ask("turn/undo", turnId=(await editor.run("To be undone"))["turnId"])
    assert (await editor.ask("session/compact"))["state"] == "completed"
    assert not [result for result in editor.seen("tool_finished") if result["isError"]]
    sessions = {"original": editor.session_id, "fork": (await editor.ask("session/fork"))["sessionId"]}
    entries = (await editor.ask("session/history"))["entries"]
    await editor.close()
    return {"sessions": sessions, "turns": turns, "files": files_of(scratch.root), "entries": len(entries)}


async def record(python, checkout, folder):
    folder.mkdir(parents=True)
    facts = {"protocol": json.loads((checkout / "docs/protocol.schema.json").read_bytes())}
    with tempfile.TemporaryDirectory() as temporary, ModelServer() as model:
        (scratch := Scratch(temporary)).use_model(model.url)
        facts["surface"] = await read_surface(python, scratch, model, checkout)
    Path(MADE_IN).parent.mkdir()
    try:
        with ModelServer() as model:
            (scratch := Scratch(Path(MADE_IN).parent)).use_model(model.url)
            facts["project"] = await run_turns(python, scratch, model)
        (sessions,) = (scratch.home / ".local/share/zagent/sessions").iterdir()
        shutil.copytree(sessions, folder / "sessions", ignore=shutil.ignore_patterns("*.lock"))
    finally:
        shutil.rmtree(Path(MADE_IN).parent)
    for name, value in facts.items():
        (folder / f"{name}.json").write_text(json.dumps(value, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    asyncio.run(record(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])))
