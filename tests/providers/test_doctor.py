"""`doctor` on a model's name, and `doctor --live`."""

import base64
import re
import zlib

import pytest

from tests.support.hosted import images
from tests.support.model_server import call, fail, say
from zagent_lsp.app.live_check import COLOURS


@pytest.fixture(autouse=True)
def no_wait_for_caches(monkeypatch):
    monkeypatch.setattr("zagent_lsp.app.live_check.CACHE_DELAY_SECONDS", 0)


def able_model(request):
    if request.results:
        return say(request.results[0], "hm")
    if request.tools:
        return call(request.tools[0], door="front")
    if found := images(request):
        picture = base64.b64decode(found[0])
        first_pixel = tuple(zlib.decompressobj().decompress(picture.partition(b"IDAT")[2])[1:4])
        return say(next(name for name, colour in COLOURS.items() if colour == first_pixel).title())
    return say("One, two.")


async def findings(agent, topic, **options):
    await agent.start()
    return [finding async for finding in agent.app.diagnose(**options) if finding.topic == topic]


async def live_levels(agent):
    checks = await findings(agent, "live", live=True)
    return {found[1]: check.level for check in checks if (found := re.match(r"(\w+): ", check.text))}


@pytest.mark.parametrize("name", ["anthropic", "openai", "openrouter", "zai", "ollama"])
async def test_a_working_model_passes_each_check(agent, scratch, host, name):
    server = host(name)
    server.always(able_model, "doctor")
    image = "ok" if server.provider.takes_images else "note"
    assert await live_levels(agent) == {"stream": "ok", "tools": "ok", "image": image, "cache": "ok"}
    limits = {request.body.get("max_tokens") or request.body["max_output_tokens"] for request in server.sent("doctor")}
    assert limits == {768 if name == "ollama" else 2048}
    assert not server.rejections and not (scratch.home / ".cache/zagent/lessons.json").exists()


async def test_a_model_that_only_talks_fails_the_checks(agent, model):
    model.always(say("Hello.", usage={"input": 50, "output": 2, "cached": 0}), "doctor")
    assert await live_levels(agent) == {"stream": "ok", "tools": "problem", "image": "problem", "cache": "note"}


def test_the_command_reports_each_check_and_sends_nothing_unasked(scratch, host):
    server = host("anthropic")
    server.always(able_model, "doctor")
    assert scratch.cli("doctor").returncode == 0 and not server.requests
    result = scratch.cli("doctor", "--live")
    assert result.returncode == 0 and "(50%) came from the cache" in result.stdout
    assert re.search(r"6 requests, [\d,]+ tokens in, \d+ out, \$0\.0", result.stdout)


async def test_a_refused_key_ends_the_checks(agent, model):
    model.always(fail(401, "No."), "doctor")
    assert await live_levels(agent) == {"stream": "problem"} and len(model.requests) == 1


@pytest.mark.parametrize(
    ("provider", "name", "listed", "level"),
    [
        ("deepseek", "deepseek-chat", [{"id": "deepseek-flash"}, {"id": "deepseek-v4-pro"}], "problem"),
        ("vllm", "typo", [{"id": "served"}], "problem"),
        ("anthropic", "claude-old", [{"id": "claude-old", "lifecycle": "retired"}, {"id": "claude-new"}], "problem"),
        ("anthropic", "claude-x", [{"id": "claude-x", "retires_at": "2027-01-22T00:00:00Z"}], "note"),
        ("anthropic", "claude-haiku-4-5", [{"id": "claude-haiku-4-5-20251001"}, {"id": "b"}], "ok"),
        ("openrouter", "a/b:nitro", [{"id": "a/b"}, {"id": "a/c"}], "ok"),
        ("gemini", "models/g", [{"id": "models/g"}, {"id": "models/h"}], "ok"),
        ("ollama", "qwen3", [{"id": "qwen3:latest"}, {"id": "b"}], "ok"),
        ("azure", "my-deployment", [{"id": "a"}, {"id": "b"}], "ok"),
    ],
)
async def test_a_name_that_the_endpoint_does_not_serve_is_a_problem(
    agent, scratch, host, provider, name, listed, level
):
    host(provider).documents["/v1/models"] = {"data": listed}
    scratch.env["ZAGENT_MODEL"] = f"{provider}/{name}"
    (finding,) = await findings(agent, "endpoint")
    assert finding.level == level and (level != "problem" or listed[-1]["id"] in finding.hint)


async def test_the_models_for_summaries_and_subagents_are_checked_too(agent, model, scratch):
    model.documents["/v1/models"] = {"data": [{"id": "mock"}, {"id": "small"}]}
    scratch.configure('summary_model = "small"\nsubagent_model = "retired"')
    assert [finding.level for finding in await findings(agent, "endpoint")] == ["ok", "ok", "problem"]
