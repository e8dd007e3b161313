"""Presets, discovery, keys, prices, proxies and certificates, all against loopback mocks."""

import re
import socket
import ssl
import subprocess
from pathlib import Path

import pytest

from tests.support.hosted import png
from tests.support.model_server import ModelServer, call, fail, say
from tests.support.scratch import need_program
from zagent_lsp.base.errors import UserError
from zagent_lsp.base.messages import Usage
from zagent_lsp.config.settings import ModelSettings, Settings
from zagent_lsp.providers.endpoint import resolve
from zagent_lsp.providers.presets import PRESETS
from zagent_lsp.providers.prices import PriceEntry

AZURE = "https://example.openai.azure.com/openai/v1"
OLD_AZURE = "https://example.openai.azure.com/openai/deployments/g?api-version=2024-10-21"
GATEWAY = {"OPENAI_BASE_URL": "https://gateway.test/v1/", "OPENAI_API_KEY": "gateway"}


@pytest.mark.parametrize(
    ("name", "environ", "expected"),
    [
        ("deepseek/chat", {"DEEPSEEK_API_KEY": "k"}, ("chat", "https://api.deepseek.com/v1", "chat", "k")),
        ("openrouter/a/b", {"OPENROUTER_API_KEY": "k"}, ("a/b", "https://openrouter.ai/api/v1", "chat", "k")),
        ("anthropic/c", {"ANTHROPIC_API_KEY": " k\n"}, ("c", "https://api.anthropic.com", "anthropic", "k")),
        ("openai/g", {"OPENAI_API_KEY": "k"}, ("g", "https://api.openai.com/v1", "responses", "k")),
        ("g", {"OPENAI_API_KEY": "k"}, ("g", "https://api.openai.com/v1", "responses", "k")),
        (
            "azure/d",
            {"AZURE_OPENAI_API_KEY": "k", "AZURE_OPENAI_ENDPOINT": "https://a.test/"},
            ("d", "https://a.test/openai/v1", "responses", "k"),
        ),
        ("g", GATEWAY, ("g", "https://gateway.test/v1", "chat", "gateway")),
        (
            "g",
            {"OPENAI_BASE_URL": "https://eu.api.openai.com/v1"},
            ("g", "https://eu.api.openai.com/v1", "responses", ""),
        ),
        ("g", {"OPENAI_BASE_URL": AZURE}, ("g", AZURE, "responses", "")),
        ("DeepSeek-V4", {"OPENAI_BASE_URL": AZURE}, ("DeepSeek-V4", AZURE, "chat", "")),
        ("g", {"OPENAI_BASE_URL": OLD_AZURE}, ("g", OLD_AZURE, "chat", "")),
        ("ollama/q:7b", GATEWAY, ("q:7b", "http://127.0.0.1:11434/v1", "chat", "")),
        ("deepseek/chat", GATEWAY, ("deepseek/chat", "https://gateway.test/v1", "chat", "gateway")),
        ("own", GATEWAY, ("own", "https://other.test/v1", "chat", "")),
    ],
)
def test_a_name_leads_to_its_endpoint_and_a_key_only_to_its_own(name, environ, expected):
    endpoint = resolve(
        name, Settings(models={"own": ModelSettings(base_url="https://other.test/v1/chat/completions")}), environ
    )
    assert (endpoint.model, endpoint.base_url, endpoint.api, endpoint.key) == expected


@pytest.mark.parametrize(
    ("name", "environ", "hint"),
    [("groq/x", {}, "GROQ_API_KEY"), ("x", {"OPENAI_BASE_URL": "localhost:80"}, "https://HOST/v1")],
)
def test_what_is_missing_is_named(name, environ, hint):
    with pytest.raises(UserError, match=hint):
        resolve(name, Settings(), environ)


async def test_a_variable_that_the_editor_made_is_never_named(agent, model, scratch):
    scratch.configure('[models.mock]\napi_key_env = "ZAGENT_KEY_688C7FE1"')
    with pytest.raises(UserError, match="Enter it in your editor"):
        resolve("m", Settings(models={"m": ModelSettings(api_key_env="ZAGENT_KEY_688C7FE1")}), GATEWAY)
    scratch.env["ZAGENT_KEY_688C7FE1"] = "dummy"
    model.script(fail(401, "No."))
    assert (await agent.run()).error.message.endswith("The key was refused. Enter the key again in your editor.")


def closed_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"http://127.0.0.1:{listener.getsockname()[1]}/v1"


async def test_an_unreachable_endpoint_is_named(agent, scratch, quick_retries):
    scratch.use_model(url := closed_port())
    assert f"{url}: Cannot connect" in (await agent.run()).error.message


LOCAL_SERVERS = {
    "OLLAMA": (
        {
            "/v1/models": {"data": [{"id": "nomic-embed-text"}, {"id": "small:latest"}]},
            "/api/show": {"capabilities": ["completion"]},
            "/api/ps": {"models": [{"name": "small:latest", "context_length": 8192}]},
        },
        ("from Ollama", "OLLAMA_CONTEXT_LENGTH", "cannot call tools"),
    ),
    "LMSTUDIO": (
        {
            "/v1/models": {"data": [{"id": "m"}]},
            "/api/v0/models": {"data": [{"id": "m", "max_context_length": 99_999, "loaded_context_length": 8192}]},
        },
        ("from LM Studio", "lms load"),
    ),
    "LLAMACPP": (
        {"/v1/models": {"data": [{"id": "m.gguf", "meta": {"n_ctx": 8192, "n_ctx_train": 262_144}}]}},
        ("from llama.cpp", "-c 32768"),
    ),
}


@pytest.mark.parametrize("server", LOCAL_SERVERS)
async def test_with_no_model_set_a_local_server_is_found_and_checked(agent, model, scratch, server, monkeypatch):
    """The usual ports are moved to our mocks, so that nothing else is contacted."""
    monkeypatch.setattr("zagent_lsp.providers.catalogue.is_offline", lambda _: False)
    del scratch.env["OPENAI_BASE_URL"], scratch.env["ZAGENT_MODEL"]
    scratch.env |= {f"{name}_BASE_URL": model.url if name == server else closed_port() for name in LOCAL_SERVERS}
    model.documents, phrases = LOCAL_SERVERS[server]
    assert (await agent.run()).status == "completed" and "authorization" not in model.last.headers
    assert all(phrase in agent.warnings for phrase in phrases) and (await agent.session.context()).window == 8192


LM_STUDIO_MODEL = {
    "key": "mock",
    "max_context_length": 262_144,
    "loaded_instances": [{"id": "mock", "config": {"context_length": 40_000, "parallel": 4}}],
    "capabilities": {"vision": False, "trained_for_tool_use": True},
}
LLAMA_CPP_MODEL = {"default_generation_settings": {"n_ctx": 40_000}, "modalities": {"vision": False}}


@pytest.mark.parametrize(
    ("owner", "documents"),
    [
        # lmstudio-ai/docs, 1_developer/2_rest/list.md
        ("organization_owner", {"/api/v1/models": {"models": [{"key": "other"}, LM_STUDIO_MODEL]}}),
        # ggml-org/llama.cpp, tools/server/server-models.cpp
        (
            "llamacpp",
            {
                "/props": {"role": "router", "default_generation_settings": {"n_ctx": 0}},
                "/props?model=mock&autoload=false": LLAMA_CPP_MODEL,
            },
        ),
    ],
)
async def test_a_server_with_several_models_is_asked_about_the_one_in_use(agent, model, scratch, owner, documents):
    model.documents = documents | {"/v1/models": {"data": [{"id": name, "owned_by": owner} for name in ("a", "mock")]}}
    scratch.write("a.png", png(1, 1))
    await agent.use("Read", file_path="a.png")
    assert (await agent.session.context()).window == 40_000 and "takes none" in model.last.results[0]


def test_the_docs_name_only_the_example_of_each_provider():
    root = Path(__file__).parents[2]
    pages = "\n".join(path.read_text(encoding="utf-8") for path in (root / "README.md", *root.glob("docs/*.md")))
    examples = {f"{name}/{preset.example}" for name, preset in PRESETS.items() if preset.example}
    hosted = "|".join(example.partition("/")[0] for example in examples)
    named = set(re.findall(rf"""(?<=[`"= ])(?:{hosted})/[\w./-]{{2,}}""", pages))
    assert named == examples


@pytest.mark.parametrize("name", [name for name, preset in PRESETS.items() if preset.example and name != "qwen"])
def test_each_example_has_a_price(name):
    """The price library has no Qwen."""
    environ = {PRESETS[name].keys[0]: "k", "AZURE_OPENAI_ENDPOINT": "https://a.test"}
    endpoint = resolve(f"{name}/{PRESETS[name].example}", Settings(), environ)
    assert PriceEntry(endpoint).cost(Usage(1000, 1000, 0)) is not None


async def test_offline_nothing_is_probed(agent, model, scratch):
    del scratch.env["OPENAI_BASE_URL"], scratch.env["ZAGENT_MODEL"]
    scratch.env["OLLAMA_BASE_URL"], model.documents = model.url, LOCAL_SERVERS["OLLAMA"][0]
    assert "No model is set up" in (await agent.run()).error.message


async def test_a_known_model_has_a_window_and_a_cost_and_the_endpoints_models_are_on_offer(agent, model, scratch):
    scratch.env |= {
        "ZAGENT_MODEL": "deepseek/deepseek-flash",
        "DEEPSEEK_API_KEY": "dummy",
        "DEEPSEEK_BASE_URL": model.url,
    }
    model.documents["/v1/models"] = {"data": [{"id": "deepseek-flash"}, {"id": "deepseek-v4-pro"}]}
    model.always(say("ok", usage={"input": 3000, "output": 1000, "cached": 0}))
    costs = [(await agent.run()).usage.cost for _ in range(2)]
    assert 0 < costs[0] < 0.1 and agent.seen("usage")[-1].session.cost == pytest.approx(sum(costs))
    assert (await agent.session.configure()).models == ("deepseek/deepseek-flash", "deepseek/deepseek-v4-pro")


async def test_summaries_and_subagents_can_have_models_of_their_own(agent, model, scratch):
    scratch.configure(
        'summary_model = "small"\nsubagent_model = "helper"\n[context]\nmin_retain_rounds = '
        '0\n[models.mock]\nheaders = {X-Team = "a"}\nextra_body = {top_k = 5}'
    )
    model.script(call("Agent", description="d", prompt="p"))
    await agent.run()
    await agent.session.compact()
    assert {request.purpose: request.body["model"] for request in model.requests} == {
        "turn": "mock",
        "subagent": "helper",
        "summary": "small",
    }
    assert (model.last.headers["x-team"], model.last.body["top_k"]) == ("a", 5)


async def test_a_proxy_carries_the_request(agent, model, scratch):
    scratch.use_model("http://model.invalid/v1")
    scratch.env["HTTP_PROXY"] = model.url.removesuffix("/v1")
    assert (await agent.run()).status == "completed" and model.last.path == "http://model.invalid/v1/chat/completions"


async def test_a_private_ca_is_trusted_by_setting_and_named_as_the_fix(agent, scratch):
    key, certificate = scratch.folder / "key.pem", scratch.folder / "ca.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test -addext subjectAltName=IP:127.0.0.1".split()
    subprocess.run(
        [need_program("openssl"), *request, "-keyout", key, "-out", certificate], check=True, capture_output=True
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    secure = ModelServer()
    secure.http.socket = context.wrap_socket(secure.http.socket, server_side=True)
    scratch.use_model(secure.url.replace("http", "https"))
    with secure:
        assert "Set ca_file" in (await agent.run()).error.message
        scratch.configure(f"[models.mock]\nca_file = '{certificate}'")
        assert (await agent.run()).status == "completed"


@pytest.mark.parametrize("provider", ["openai", "anthropic", "deepseek"])
def test_a_providers_own_variables_go_to_it_alone(model, scratch, provider):
    """In a process of its own, because the SDK reads the real environment."""
    del scratch.env["OPENAI_BASE_URL"]
    scratch.env |= {
        "ZAGENT_MODEL": f"{provider}/m",
        f"{provider.upper()}_BASE_URL": model.url,
        f"{provider.upper()}_API_KEY": "own-key",
        "OPENAI_CUSTOM_HEADERS": "X-Gateway: for-openai\nuser-agent: for-openai",
        "OPENAI_ORG_ID": "for-openai",
        "OPENAI_PROJECT_ID": "for-openai",
        "ANTHROPIC_CUSTOM_HEADERS": "X-Gateway: for-anthropic",
    }
    assert scratch.cli("run", "hi").returncode == 0
    expected = {
        "openai": dict.fromkeys(["x-gateway", "user-agent", "openai-organization", "openai-project"], "for-openai"),
        "anthropic": {"x-gateway": "for-anthropic"},
        "deepseek": {},
    }
    assert {name: value for name, value in model.last.headers.items() if "for-" in value} == expected[provider]
    keys = [name for name, value in model.last.headers.items() if "own-key" in value or "Bearer" in value]
    assert keys == ["x-api-key" if provider == "anthropic" else "authorization"]
