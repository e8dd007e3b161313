"""`zagent-lsp demo`. It keeps to a temporary folder, and exits with 0 only if all that it shows happened."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import anyio

from zagent_lsp.frontends.demo import script
from zagent_lsp.frontends.demo.client import DemoEditor

KEPT_VARIABLES = ("PATH", "SYSTEMROOT", "PYTHONPATH", "LANG", "TEMP", "TMP", "LD_LIBRARY_PATH")
SECONDS = 120


def main(_: argparse.Namespace) -> int:
    print("A demo with a scripted model: its replies are fixed, and no key or network is used.")
    print("The language server, the edit, the test run and the compaction are real.\n")
    model = script.start_model()
    try:
        with tempfile.TemporaryDirectory(prefix="zagent-demo-", ignore_cleanup_errors=True) as folder:
            return anyio.run(_play, Path(folder).resolve(), f"http://127.0.0.1:{model.server_port}/v1")
    finally:
        model.shutdown()


def _say(who: str, text: str) -> None:
    for index, line in enumerate(text.rstrip().splitlines()):
        print(f"{who if index == 0 else '':>9}  {line}".rstrip(), flush=True)


async def _play(folder: Path, base_url: str) -> int:
    project = folder / "shop"
    project.mkdir()
    (project / "cart.py").write_bytes(script.SAVED.encode())
    (project / "test_cart.py").write_bytes(script.TEST.encode())
    (folder / "config/zagent").mkdir(parents=True)
    (folder / "config/zagent/config.toml").write_bytes(b"[context]\nmin_retain_rounds = 0\n")
    environment = {name: os.environ[name] for name in KEPT_VARIABLES if name in os.environ}
    environment |= {f"XDG_{name.upper()}_HOME": str(folder / name) for name in ("config", "data", "cache")}
    environment |= {"HOME": str(folder), "OPENAI_BASE_URL": base_url, "ZAGENT_MODEL": "scripted", "ZAGENT_OFFLINE": "1"}
    # The scratch home would hide a package that was installed for the user alone.
    environment["PYTHONPATH"] = os.pathsep.join(
        folder for folder in sys.path if folder.endswith("-packages") or Path(folder, "zagent_lsp").is_dir()
    )

    editor = DemoEditor(project / "cart.py", script.UNSAVED, _say)
    await editor.client.start_io(sys.executable, "-m", "zagent_lsp", env=environment, cwd=project)
    try:
        with anyio.fail_after(SECONDS):
            await editor.open()
            session_id = (await editor.request("session/new")).sessionId
            _say("you", script.PROMPT)
            turn = await editor.request("turn/run", sessionId=session_id, text=script.PROMPT)
            _say("you", "/compact")
            compaction = await editor.request("session/compact", sessionId=session_id)
            await editor.client.shutdown_async(None)
    finally:
        editor.client.exit(None)
        await editor.client.stop()  # type: ignore[no-untyped-call]

    saved = (project / "cart.py").read_text()
    checks = {
        "the turn completed, and the test passes": turn.status == "completed" and turn.text.startswith("Fixed"),
        "the fix and the unsaved line are both in the file": saved == script.UNSAVED.replace("prices[1:]", "prices"),
        "the conversation was compacted": compaction.state == "completed",
    }
    print()
    for claim, holds in checks.items():
        _say("ok" if holds else "FAILED", claim)
    print("\nNext: `zagent-lsp doctor` checks your model, and `zagent-lsp setup EDITOR` sets up your editor.")
    return 0 if all(checks.values()) else 1
