"""Real VS Code (code-server) in Chromium, with the packaged extension installed and nothing but loopback in reach."""

import ctypes
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace
from playwright.sync_api import expect, sync_playwright

from tests.support.model_server import ModelServer
from tests.support.scratch import Scratch, need_program
from zagent_lsp.config.app_dirs import AppDirs
from zagent_lsp.history.store import Store

EXTENSION = Path(__file__).parents[3] / "editors/vscode"
KEY = "dummy-key-typed-in-the-wizard"
CLONE_NEWNET = 0x40000000
TIMEOUT_MS = 45_000
SETTINGS = {
    "chat.disableAIFeatures": True,
    "editor.minimap.enabled": False,
    "extensions.autoCheckUpdates": False,
    "extensions.autoUpdate": False,
    "extensions.ignoreRecommendations": True,
    "files.autoSave": "off",
    "git.enabled": False,
    "json.schemaDownload.enable": False,
    "npm.fetchOnlinePackageInfo": False,
    "security.workspace.trust.startupPrompt": "never",
    "telemetry.telemetryLevel": "off",
    "typescript.disableAutomaticTypeAcquisition": True,
    "update.mode": "none",
    "workbench.colorTheme": "Dark Modern",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "workbench.startupEditor": "none",
}
CHROMIUM_FLAGS = (
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)


class Window:
    """What a user can do in the window. `chat` is the extension's view."""

    def __init__(self, page, scratch, model, server):
        self.page, self.scratch, self.model, self._server = page, scratch, model, server
        self.chat = page.frame_locator("iframe.webview").frame_locator("#active-frame")
        self.prompt = self.chat.get_by_label("Prompt", exact=True)
        self.editor = page.locator(".editor-instance .view-lines").last
        self.status = page.locator('[id="zagent.zagent.zagent.status"]')
        self.to_review = page.locator('[id="zagent.zagent.zagent.review"]')
        self.machine_settings = scratch.folder / "code/Machine/settings.json"

    def set_up(self):
        """The first run: trust the folder, install the server from the wheel, send a prompt and so choose a model."""
        self.status.click(timeout=TIMEOUT_MS * 3)
        self.button("Manage Workspace Trust").click()
        assert not self.server_pids()
        self.page.get_by_role("button", name="Trust", exact=True).click()
        self.page.locator(".monaco-modal-editor-block").get_by_role("button", name=re.compile("^Close")).first.click()
        self.button("Install").click()
        expect(self.button("Set up a model")).to_be_visible(timeout=TIMEOUT_MS * 3)
        self.send("Too early")
        self.page.get_by_placeholder("Where does the model run?").fill("Another")
        self.pick("Another server")
        self.enter("base URL", self.model.url)
        self.enter("API key", KEY)
        self.pick("scripted")
        expect(self.button("Model: scripted")).to_be_visible()
        expect(self.prompt).to_have_value("Too early")

    def button(self, name):
        return self.chat.get_by_role("button", name=name, exact=isinstance(name, str)).last

    def command(self, title):
        self.page.locator(".command-center-center").click()
        self.page.locator(".quick-input-box input").fill(f">{title}")
        self.pick(title)

    def pick(self, label):
        self.page.locator(".quick-input-list .monaco-list-row", has_text=label).first.click()

    def enter(self, asked, text):
        expect(self.page.locator(".quick-input-message")).to_contain_text(asked)
        self.page.locator(".quick-input-box input").fill(text)
        self.page.keyboard.press("Enter")

    def open(self, name):
        self.page.locator(".command-center-center").click()
        self.page.locator(".quick-input-box input").fill(str(self.scratch.root / name))
        self.pick(Path(name).name)
        expect(self.page.locator(".tab.active")).to_contain_text(Path(name).name)
        self.editor.click()

    def wait_for_backup(self, text):
        """A reload restores an unsaved buffer from VS Code's backup, which follows each change by about a second."""
        backups, deadline = self.scratch.folder / "code/User/Backups", time.monotonic() + TIMEOUT_MS / 1000
        while time.monotonic() < deadline:
            with suppress(FileNotFoundError):
                if any(text in path.read_text(errors="replace") for path in backups.glob("*/*/*")):
                    return
            self.page.wait_for_timeout(100)
        pytest.fail(f"VS Code has no backup with {text!r}")

    def reload(self):
        with self.page.expect_event("load"):
            self.command("Developer: Reload Window")

    @contextmanager
    def restarting(self):
        """For an action that restarts the server. It waits until the chat is back."""
        log = self.chat.locator(".log").element_handle()
        yield
        log.wait_for_element_state("hidden")
        expect(self.chat.get_by_role("heading", name="Starting")).to_have_count(0)
        expect(self.button(re.compile("^Context: "))).to_be_visible()

    @contextmanager
    def second_tab(self):
        with self.page.context.new_page() as page:
            page.set_default_timeout(TIMEOUT_MS * 2)
            page.goto(self.page.url)
            yield Window(page, self.scratch, self.model, self._server)

    def store_session(self, turns):
        """Writes a past session, from the log entries of each turn."""
        entries = [replace(entry, turn_id=f"turn_{number}") for number, turn in enumerate(turns) for entry in turn]
        entries = [replace(entry, id=f"e{number}") for number, entry in enumerate(entries, 1)]
        Store(AppDirs.of(self.scratch.env)).create(self.scratch.root, entries=entries).close()

    def new_chat(self):
        self.command("zagent: New Chat")
        expect(self.chat.get_by_text("What shall we work on?")).to_be_visible()

    def send(self, text):
        self.prompt.fill(text)
        self.prompt.press("Enter")

    def run(self, text, *steps):
        """A whole turn that asks nothing."""
        self.model.script(*steps)
        self.send(text)
        self.expect_end(text)

    def expect_end(self, prompt, status="completed"):
        after = self.chat.locator(".prompt", has_text=prompt).last.locator("~ .ending")
        expect(after).to_have_attribute("data-status", status)

    def answer(self, asked, choice):
        self.chat.locator(".question", has_text=asked).get_by_role("button", name=choice, exact=True).click()

    def choose_mode(self, label):
        self.button(re.compile("^Mode: ")).click()
        self.pick(label)
        if label == "Bypass":
            self.page.get_by_role("button", name="Bypass Permissions").click()
        expect(self.button(f"Mode: {label}")).to_be_visible()

    def server_pids(self):
        """Those below this code-server, and no other."""
        listing = subprocess.run(["ps", "-ww", "-eo", "pid=,ppid=,args="], capture_output=True, text=True).stdout
        rows = [line.split(None, 2) for line in listing.splitlines()]
        family = {str(self._server.pid)}
        while children := {pid for pid, parent, _ in rows if parent in family} - family:
            family |= children
        return [int(pid) for pid, _, command in rows if pid in family and command.endswith("zagent-lsp --stdio")]


@contextmanager
def open_window(folder):
    # conda-forge's launcher splits its arguments at spaces and takes whichever Node is first on PATH.
    home = Path(need_program("code-server")).resolve().parents[1]
    chromium, entry = need_program("chromium"), home / "share/code-server/out/node/entry.js"
    launcher = [home / "bin/node", entry] if entry.exists() else [need_program("code-server")]
    scratch = Scratch(folder)
    vsix = _package()
    code = [*launcher, "--user-data-dir", folder / "code", "--extensions-dir", folder / "extensions"]
    environment = _environment(scratch)
    _write(folder / "code/User/settings.json", SETTINGS)
    _write(folder / "code/Machine/settings.json", {"zagent.server.python": os.path.realpath(sys.executable)})

    with ExitStack() as stack:
        stack.enter_context(_only_loopback())
        subprocess.run([*code, "--install-extension", vsix], env=environment, check=True, capture_output=True)
        model = stack.enter_context(ModelServer())
        model.documents["/v1/models"] = {"data": [{"id": "scripted"}, {"id": "scripted-large"}]}
        environment["VLLM_BASE_URL"] = model.url
        server, address = stack.enter_context(_serving(code, environment, folder / "code-server.log"))
        playwright = stack.enter_context(sync_playwright())
        browser = playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS, env=scratch.env)
        stack.callback(browser.close)
        page = browser.new_context(viewport={"width": 1280, "height": 860}, locale="en-US").new_page()
        page.set_default_timeout(TIMEOUT_MS)
        expect.set_options(timeout=TIMEOUT_MS)
        page.goto(f"{address}/?folder={scratch.root}")
        window = Window(page, scratch, model, server)
        try:
            window.set_up()
        finally:
            page.screenshot(path=folder / "first-run.png")
        yield window


def _package():
    npm = need_program("npm")
    if not (EXTENSION / "node_modules").is_dir():
        reason = "the npm packages are not installed: run editors/vscode/check"
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
    built = subprocess.run(
        [npm, "run", "package"],
        cwd=EXTENSION,
        env=os.environ | {"PYTHON": sys.executable},
        capture_output=True,
        text=True,
    )
    assert built.returncode == 0, built.stdout + built.stderr
    return EXTENSION / "zagent.vsix"


def _environment(scratch):
    """No key and no server on PATH. pip installs the wheel alone, and its libraries are those of this test run."""
    folders = [folder for folder in os.environ["PATH"].split(os.pathsep) if not Path(folder, "zagent-lsp").exists()]
    return {name: value for name, value in scratch.env.items() if name != "OPENAI_API_KEY"} | {
        "PATH": os.pathsep.join(folders),
        "PYTHONPATH": str(Path(msgspec.__file__).parents[1]),
        "PIP_NO_INDEX": "1",
        "PIP_NO_DEPS": "1",
        "PIP_IGNORE_INSTALLED": "1",
        "EXTENSIONS_GALLERY": "{}",
    }


@contextmanager
def _only_loopback():
    """A network namespace for this thread and all that it starts, where the system grants one."""
    with ExitStack() as stack:
        if sys.platform == "linux":
            libc, outside = ctypes.CDLL(None), stack.enter_context(open("/proc/thread-self/ns/net"))
            if libc.unshare(CLONE_NEWNET) == 0:
                stack.callback(libc.setns, outside.fileno(), CLONE_NEWNET)
                subprocess.run([need_program("ip"), "link", "set", "lo", "up"], check=True)
        yield


@contextmanager
def _serving(code, environment, log):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    flags = ["--bind-addr", address, "--auth", "none", "--disable-telemetry", "--disable-update-check"]
    with log.open("w") as output:
        server = subprocess.Popen(
            [*code, *flags], env=environment, stdout=output, stderr=output, start_new_session=True
        )
    try:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        while True:
            assert server.poll() is None, log.read_text()
            with suppress(OSError), direct.open(f"http://{address}/healthz", timeout=5):
                break
            time.sleep(0.1)
        yield server, f"http://{address}"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def _write(path, settings):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(settings))
