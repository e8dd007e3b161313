"""How each agent is installed, set up, started and told to read a file or run a command."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from tests.support.model_server import Recorded, Step, call
from tests.support.scratch import Scratch

HOME = Path(os.environ.get("PEER_BENCH_HOME") or Path.home() / ".cache/peer-bench")
NODE = HOME / "node"
MAX_OUTPUT = 4096


class Zagent:
    name = "zagent"

    def __init__(self, more: str = "") -> None:
        self._more = more

    def command(self, scratch: Scratch, url: str, window: int, prompt: str) -> list[str]:
        scratch.configure(f"[context]\nwindow = {window}\nmax_output_tokens = {MAX_OUTPUT}\n{self._more}")
        return [sys.executable, "-m", "zagent_lsp", "run", "--mode", "bypassPermissions", prompt]

    def is_summary(self, request: Recorded) -> bool:
        return request.purpose == "summary"

    def read(self, path: Path) -> Step:
        return call("Read", file_path=str(path))

    def shell(self, command: str) -> Step:
        return call("Bash", command=command)


class OverLsp(Zagent):
    def command(self, scratch: Scratch, url: str, window: int, prompt: str) -> list[str]:
        super().command(scratch, url, window, prompt)
        return [sys.executable, "-m", "benchmarks.peers.client", prompt]


class Bare(Zagent):
    name = "a bare loop"

    def command(self, scratch: Scratch, url: str, window: int, prompt: str) -> list[str]:
        return [sys.executable, "-m", "benchmarks.peers.bare", prompt]


class Peer(Zagent):
    package = ""

    @property
    def folder(self) -> Path:
        return HOME / "peers" / self.package.lstrip("@").replace("/", "-")

    @property
    def program(self) -> str:
        return str(self.folder / "node_modules/.bin" / self.name.lower())

    def install(self) -> None:
        _once(NODE, ["micromamba", "create", "-qy", "-p", NODE, "-c", "conda-forge", "nodejs=24", "ripgrep", "fd-find"])
        _once(self.folder, ["npm", "install", "--prefix", self.folder, "--ignore-scripts", "--no-audit", self.package])

    def is_summary(self, request: Recorded) -> bool:
        return not request.tools or "CONTEXT CHECKPOINT COMPACTION" in json.dumps(request.messages[-1])


class Pi(Peer):
    name, package = "pi", "@earendil-works/pi-coding-agent@1.10.0"

    def command(self, scratch: Scratch, url: str, window: int, prompt: str) -> list[str]:
        models = [{"id": "mock", "contextWindow": window, "maxTokens": MAX_OUTPUT}]
        provider = {"baseUrl": url, "api": "openai-completions", "apiKey": "dummy", "models": models}
        settings = {"defaultProvider": "mock", "defaultModel": "mock", "enableAnalytics": False}
        # Its defaults would overfill a small window.
        compaction = {"compaction": {"reserveTokens": 6000, "keepRecentTokens": 6000}}
        scratch.write(scratch.home / ".pi/agent/models.json", json.dumps({"providers": {"mock": provider}}))
        scratch.write(scratch.home / ".pi/agent/settings.json", json.dumps(settings | compaction))
        scratch.env |= {"PI_OFFLINE": "1", "PI_SKIP_VERSION_CHECK": "1", "PI_TELEMETRY": "0"}
        return [self.program, "-p", prompt]

    def read(self, path: Path) -> Step:
        return call("read", path=str(path))

    def shell(self, command: str) -> Step:
        return call("bash", command=command)


class Codex(Peer):
    name, package = "Codex", "@openai/codex@0.177.3"

    def command(self, scratch: Scratch, url: str, window: int, prompt: str) -> list[str]:
        off = ("api_key_model_discovery", "apps", "plugins", "remote_plugin", "daemon_updates", "in_app_updates")
        settings = {
            "model": "gpt-5.5",
            "model_provider": "mock",
            "model_context_window": window,
            "sandbox_mode": "workspace-write",
            "approval_policy": "never",
            "web_search": "disabled",
            "otel.metrics_exporter": "none",
            **dict.fromkeys(["check_for_update_on_startup", "analytics.enabled", "feedback.enabled"], False),
            **{f"features.{name}": False for name in off},
        }
        provider = {"name": "mock", "base_url": url, "wire_api": "responses", "env_key": "OPENAI_API_KEY"}
        settings |= {f"model_providers.mock.{key}": value for key, value in provider.items()}
        scratch.write(
            scratch.home / ".codex/config.toml", "".join(f"{k} = {json.dumps(v)}\n" for k, v in settings.items())
        )
        return [self.program, "exec", prompt]

    def read(self, path: Path) -> Step:
        return self.shell(f"cat {path}")

    def shell(self, command: str) -> Step:
        return call("exec_command", cmd=command)


def _once(folder: Path, command: Sequence[str | Path]) -> None:
    if not (folder / ".installed").exists():
        subprocess.run(
            command, env=os.environ | {"PATH": f"{NODE}/bin:{os.environ['PATH']}"}, stdout=sys.stderr, check=True
        )
        (folder / ".installed").touch()
