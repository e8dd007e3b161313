"""The sandbox's only way out: it passes requests on to the user's model, adds the key, and counts what goes by."""

import json
import os
import re
import socketserver
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

import anyio
import httpx2

from benchmarks.tasks.sandbox import PORT
from zagent_lsp.base.errors import UserError
from zagent_lsp.config.app_dirs import AppDirs
from zagent_lsp.config.load import load_configuration
from zagent_lsp.providers.catalogue import Providers
from zagent_lsp.providers.endpoint import Endpoint

GENERATES = ("/chat/completions", "/responses", "/messages")
DESCRIBES = ("/models", "/props", "/api/show", "/api/ps")
FIRST_TOKEN = re.compile(rb'"(?:content|reasoning_content|text|delta|name)": ?"[^"]')


def configured_endpoint(model: str | None) -> Endpoint:
    """The model of the user's settings, or the local one that the product would find. Exits if there is none."""
    settings = load_configuration(Path.cwd(), AppDirs.of(os.environ), os.environ).settings
    try:
        return anyio.run(Providers(os.environ).open, model or settings.model, settings).endpoint
    except UserError as error:
        sys.exit(str(error))


@dataclass
class Exchange:
    """One model call. Its times are those of `time.monotonic`."""

    purpose: str
    request: str
    began_at: float
    response: str = ""
    first_token_at: float | None = None
    ended_at: float | None = None

    def tokens(self, *fields: str) -> int:
        """The largest count in the response under one of these names."""
        return max(map(int, re.findall(rf'"(?:{"|".join(fields)})": ?(\d+)', self.response)), default=0)


class Relay(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True

    def __init__(self, endpoint: Endpoint, socket: Path, rewrite: Callable[[bytes], bytes] = bytes) -> None:
        """`rewrite` changes the body of each model call."""
        super().__init__(str(socket), _Handler)
        self.endpoint, self.socket_path, self.rewrite = endpoint, socket, rewrite
        self.exchanges: list[Exchange] = []
        self.base_url = f"http://127.0.0.1:{PORT}{urlsplit(endpoint.base_url).path}"

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def save(self, path: Path) -> None:
        lines = (
            json.dumps({"request": json.loads(call.request), "response": call.response}) for call in self.exchanges
        )
        path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


class _Handler(BaseHTTPRequestHandler):
    """Passes one HTTP request on to the model's endpoint."""

    server: Relay

    def log_message(self, *_: object) -> None:
        pass

    def do_GET(self) -> None:
        endpoint, path = self.server.endpoint, self.path.partition("?")[0]
        if not path.endswith((*GENERATES, *DESCRIBES)):
            self.send_error(404)
            return
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        exchange = Exchange(self.headers.get("X-Zagent-Purpose", "turn"), body.decode(), time.monotonic())
        if path.endswith(GENERATES):
            self.server.exchanges.append(exchange)
            body = self.server.rewrite(body)
        url = urlsplit(endpoint.base_url)._replace(path=path).geturl()
        with (
            suppress(OSError, httpx2.HTTPError),
            httpx2.Client(timeout=None, trust_env=not endpoint.is_loopback) as client,
            client.stream(self.command, url, content=body, headers=self._headers()) as response,
        ):
            self.send_response(response.status_code)
            self.send_header("Content-Type", response.headers.get("content-type", "application/json"))
            self.end_headers()
            for chunk in response.iter_bytes():
                if exchange.first_token_at is None and FIRST_TOKEN.search(chunk):
                    exchange.first_token_at = time.monotonic()
                exchange.response += chunk.decode(errors="replace")
                self.wfile.write(chunk)
        exchange.ended_at = time.monotonic()

    do_POST = do_GET

    def _headers(self) -> dict[str, str]:
        endpoint = self.server.endpoint
        headers = {name: self.headers[name] for name in ("Content-Type", "anthropic-version") if name in self.headers}
        if endpoint.key and endpoint.api == "anthropic":
            headers["x-api-key"] = endpoint.key
        elif endpoint.key:
            headers["Authorization"] = f"Bearer {endpoint.key}"
        return headers | endpoint.table.headers
