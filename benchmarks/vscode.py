"""The extension in code-server: opening a long session, the longest task while a reply streams, and its size."""

import json
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.figure import Figure
from tests.editors.vscode.window import EXTENSION, Window, open_window
from tests.support.model_server import Raw, delta
from zagent_lsp.base.messages import NO_USAGE, AssistantMessage, ToolCall
from zagent_lsp.history import entries as log

ENTRIES, OPENINGS = 2000, 3
DELTA_CHARACTERS, DELTA_SECONDS = 20, 0.005
CODE = "def total(items: list[Item]) -> int:\n    return sum(item.cents * 3 for item in items)  # in cents\n"
SECTION = (
    "## The total\n\nThe sum at `shop/cart.py:22` counts each item **once**, whatever its quantity.\n\n"
    f"- find the cause\n- fix it\n\n| a | b |\n|---|---|\n| 1 | 2 |\n\n```python\n{CODE * 3}```\n\n"
)
REPLY = f"{SECTION * 60}```python\n{CODE * 150}```\n\nThe end."
WAIT_FOR_TEXT = """async (_, ending) => {
  const last = () => [...document.querySelectorAll(".reply .part")].at(-1)?.lastElementChild?.textContent;
  for (const deadline = Date.now() + 60000; last() !== ending; await new Promise(requestAnimationFrame)) {
    if (Date.now() > deadline) throw new Error(`The view never showed: ${ending}`);
  }
  await new Promise(requestAnimationFrame);
}"""


def measure() -> list[Figure]:
    with tempfile.TemporaryDirectory() as folder, open_window(Path(folder)) as window:
        # With the usual window, a compaction would run during the reply.
        window.scratch.configure("[context]\nwindow = 1000000")
        seconds = statistics.median(_open_long_session(window, f"Session {number}") for number in range(OPENINGS))
        cpu, clock, total = _longest_task_while_streaming(window)
    size = (EXTENSION / "zagent.vsix").stat().st_size / 1e6
    longest = f"VS Code: longest task while {len(REPLY):,} characters stream into that session"
    return [
        Figure(f"VS Code: open a session of {ENTRIES:,} entries, median", seconds, "s", "< 1", seconds < 1),
        Figure(longest, clock, "ms", "≤ 50", clock <= 50),
        Figure(f"{longest}, CPU time", cpu, "ms", "≤ 50", cpu <= 50),
        Figure("VS Code: CPU time of the view's thread for that whole reply", total, "ms"),
        Figure("VS Code: size of the .vsix", size, "MB", "< 2", size < 2),
    ]


def _open_long_session(window: Window, title: str) -> float:
    """From the click in the list until the last reply is on screen."""
    turns = []
    for turn in range(ENTRIES // 5):
        call = ToolCall(f"call_{turn}", "Read", '{"file_path": "shop/cart.py"}')
        round_ = (
            log.UserEntry(title, origin="user"),
            log.AssistantEntry(AssistantMessage("Let me look.", (call,))),
            log.ResultEntry(call.id, "Read", CODE * 4, title="Read shop/cart.py"),
            log.AssistantEntry(AssistantMessage(f"{SECTION}{title}, turn {turn}.")),
            log.TurnEndEntry("completed", NO_USAGE),
        )
        turns.append(round_)
    window.store_session(turns)

    window.command("zagent: Switch Chat")
    window.page.locator(".quick-input-list .monaco-list-row", has_text=title).hover()
    started = time.perf_counter()
    window.pick(title)
    _wait_for_text(window, f"{title}, turn {ENTRIES // 5 - 1}.")
    return time.perf_counter() - started


def _longest_task_while_streaming(window: Window) -> tuple[float, float, float]:
    """Milliseconds on the thread that the view shares with the workbench: longest by CPU, by clock, and all CPU."""
    pieces = (delta(content=REPLY[at : at + DELTA_CHARACTERS]) for at in range(0, len(REPLY), DELTA_CHARACTERS))
    window.model.script(Raw(chunks=[*pieces, delta("stop"), "[DONE]"], pause=DELTA_SECONDS))
    window.prompt.fill("Write at length")
    browser = window.page.context.browser
    browser.start_tracing(page=window.page, categories=["disabled-by-default-devtools.timeline"])
    window.prompt.press("Enter")
    _wait_for_text(window, "The end.")
    window.expect_end("Write at length")
    events = json.loads(browser.stop_tracing())["traceEvents"]
    threads = {event["tid"] for event in events if event.get("args", {}).get("name") == "CrRendererMain"}
    tasks = [event for event in events if event["name"] == "RunTask" and event["tid"] in threads and "tdur" in event]
    cpu, clock = [task["tdur"] / 1000 for task in tasks], [task["dur"] / 1000 for task in tasks]
    return max(cpu), max(clock), sum(cpu)


def _wait_for_text(window: Window, ending: str) -> None:
    """Frame by frame inside the view, since Playwright's own polling is both coarser and heavier."""
    window.prompt.evaluate(WAIT_FOR_TEXT, ending)
