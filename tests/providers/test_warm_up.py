"""A local server reads the prompt's prefix when the chat opens. No paid endpoint is ever asked to."""

import pytest

from tests.support.model_server import fail, hold, until
from zagent_lsp.config.settings import Settings
from zagent_lsp.providers.endpoint import resolve

LLAMA_CPP = {"/v1/models": {"data": [{"id": "mock", "owned_by": "llamacpp"}]}, "/props": {"total_slots": 4}}
OLLAMA = {"/v1/models": {"data": [{"id": "mock", "owned_by": "library"}]}, "/api/show": {"capabilities": ["tools"]}}
LM_STUDIO = {
    "/v1/models": {"data": [{"id": "mock", "owned_by": "organization_owner"}]},
    "/api/v0/models": {"data": [{"id": "mock"}]},
}


@pytest.mark.parametrize("documents", [LLAMA_CPP, OLLAMA, LM_STUDIO])
async def test_the_first_request_begins_with_what_was_read_even_if_the_mode_has_changed(
    agent, model, scratch, documents
):
    scratch.write("AGENTS.md", "Use tabs.")
    model.documents |= documents
    await agent.start()
    (warm,) = await until(lambda: model.sent("warmup"))
    await agent.session.configure(mode="plan")
    await agent.run("hello")
    assert warm.body["max_tokens"] == 1 and warm.body["tools"] == model.last.body["tools"] and "Use tabs" in warm.text
    assert model.last.messages[: len(warm.messages) - 1] == warm.messages[:-1] and "Mode: plan" in model.last.text


async def test_a_resumed_conversation_is_read_too(agent, model):
    model.documents |= LLAMA_CPP
    await agent.run("the earlier prompt")
    await agent.restart()
    assert await until(lambda: any("the earlier prompt" in request.text for request in model.sent("warmup")))


async def test_a_prompt_waits_for_the_warm_up_and_can_be_cancelled(agent, model):
    model.documents |= LLAMA_CPP
    model.script(held := hold(), purpose="warmup")
    await agent.start()
    await held.reached()
    turn = await agent.begin("hello")
    await until(lambda: not agent.history.view.is_blank)
    agent.session.cancel()
    assert (await turn.result()).status == "cancelled" and model.sent() == []
    held.release()
    assert (await agent.run()).status == "completed"


async def test_a_failed_warm_up_is_not_reported(agent, model):
    model.documents |= LLAMA_CPP
    model.script(fail(500, "loading"), purpose="warmup")
    await agent.start()
    await until(lambda: model.sent("warmup"))
    assert (await agent.run()).status == "completed" and agent.warnings == "" and len(model.sent("warmup")) == 1


@pytest.mark.parametrize(
    "documents",
    [{}, {"/v1/models": LLAMA_CPP["/v1/models"]}, OLLAMA | {"/api/show": {"remote_host": "https://cloud.test"}}],
    ids=["a gateway", "a gateway with a local server's model list", "a cloud model through Ollama"],
)
async def test_what_may_be_paid_for_is_not_warmed_up(agent, model, documents):
    model.documents |= documents
    await (await agent.start()).context()
    await agent.run()
    assert model.sent("warmup") == []


@pytest.mark.parametrize(
    ("host", "private"), [("localhost", True), ("192.168.1.9", True), ("gpu.local", True), ("llm.example.com", False)]
)
def test_only_an_address_of_ones_own_counts_as_private(host, private):
    assert resolve("ollama/m", Settings(), {"OLLAMA_BASE_URL": f"http://{host}/v1"}).is_private is private
