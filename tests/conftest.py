"""The fixtures that all tests share: a scratch project, a scripted model, the app and the editors."""

import pytest
from hypothesis import HealthCheck, settings

from tests.support.harness import Agent
from tests.support.lsp_client import Editor
from tests.support.model_server import ModelServer
from tests.support.neovim import Neovim
from tests.support.scratch import Scratch, need_program

settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck), database=None
)
settings.load_profile("seeded")


@pytest.fixture
def scratch(tmp_path):
    return Scratch(tmp_path)


@pytest.fixture
def model(scratch):
    """No test may send a request that a provider would call malformed."""
    with ModelServer() as server:
        scratch.use_model(server.url)
        yield server
    assert [rejection for rejection in server.rejections if "maximum context" not in rejection] == []


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr("zagent_lsp.providers.remote.FIRST_DELAY", 0.001)


@pytest.fixture
async def agent(scratch, model):
    agent = Agent(scratch, model)
    yield agent
    await agent.close()


@pytest.fixture
async def editor(scratch, model):
    """Not yet started, so that a test can choose what it announces."""
    editor = Editor(scratch, model)
    yield editor
    await editor.close()


@pytest.fixture
def nvim(scratch, model):
    """Neovim with the plugin, not yet started."""
    nvim = Neovim(need_program("nvim"), scratch, model)
    yield nvim
    nvim.close()
