"""A fixture for the tests of hosted providers."""

from contextlib import ExitStack

import pytest
from msgspec.structs import replace

from tests.support.hosted import HostedServer
from zagent_lsp.providers.presets import PRESETS


@pytest.fixture
def host(scratch, model, monkeypatch):
    """Starts a provider's mock and makes its example the model. The plain mock stays on offer as `other`."""
    with ExitStack() as servers:

        def start(name, settings=""):
            server = servers.enter_context(HostedServer(name))
            del scratch.env["OPENAI_BASE_URL"]
            scratch.env |= {"ZAGENT_MODEL": f"{name}/{server.model_id}", **dict.fromkeys(PRESETS[name].keys, "dummy")}
            if name == "openai":
                # With OPENAI_BASE_URL it would count as a gateway.
                monkeypatch.setitem(PRESETS, name, replace(PRESETS[name], base_url=server.url))
            else:
                scratch.env[f"{name.upper().replace('-', '_')}_BASE_URL"] = server.url
            scratch.configure(f'{settings}\n[models.other]\napi = "chat"\nbase_url = "{model.url}"\n')
            return server

        yield start
