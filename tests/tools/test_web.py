"""WebFetch, against our own loopback server and a fake resolver."""

import gzip

import pytest

from tests.support.model_server import Raw
from zagent_lsp.tools import web

PAGE = b"<html><script>evil()</script><h1>Title</h1><p>See <a href='/x'>this</a></p></html>"


@pytest.fixture
def site(model, scratch, monkeypatch):
    """Every name resolves to the mock. Only `docs.test` is named by a rule."""

    async def resolve(_):
        return ["127.0.0.1"]

    monkeypatch.setattr(web.Web.__init__, "__defaults__", (resolve,))
    monkeypatch.setattr(web, "is_offline", lambda _: False)
    scratch.configure('[permissions]\nallow = ["WebFetch(domain:docs.test)"]')
    model.documents["/page"] = Raw(body=PAGE)
    return lambda host, path: f"http://{host}:{model.http.server_port}{path}"


async def test_a_page_comes_as_markdown(agent, site):
    assert (
        await agent.use("WebFetch", url=site("docs.test", "/page"))
    ).output == "# Title\n\nSee [this](/x)" and not agent.asked


async def test_a_private_address_is_refused_unless_a_rule_names_it(agent, site):
    assert "private address" in (await agent.use("WebFetch", url=site("other.test", "/page"))).output
    assert agent.asked[0].suggested_rule == "WebFetch(domain:other.test)"


async def test_each_redirect_is_judged_again(agent, model, site):
    for path, target in (("/away", site("other.test", "/page")), ("/loop", "/loop"), ("/file", "file:///x")):
        model.documents[path] = Raw(302, b"", headers={"Location": target})
    agent.answer = "deny"
    assert "Permission denied" in (await agent.use("WebFetch", url=site("docs.test", "/away"))).output
    assert "other.test" in agent.asked[0].reason
    assert "redirects more than" in (await agent.use("WebFetch", url=site("docs.test", "/loop"))).output
    assert "not a plain http" in (await agent.use("WebFetch", url=site("docs.test", "/file"))).output


async def test_what_comes_back_is_bounded(agent, model, site):
    model.documents["/bomb"] = Raw(body=gzip.compress(b"a" * 50_000_000), headers={"Content-Encoding": "gzip"})
    bomb = site("docs.test", "/bomb")
    assert (await agent.use("WebFetch", url=bomb)).output.endswith("Go on with offset=100000.]")
    last = await agent.use("WebFetch", url=bomb, offset=(2 << 20) - 3, prompt="Count them.")
    assert last.output.startswith("aaa\n[The page is longer; the rest is left out.]") and "Count them." in last.output


def test_which_addresses_count_as_public():
    private = [
        "127.0.0.1",
        "10.1.2.3",
        "192.168.0.1",
        "169.254.0.1",
        "100.64.0.1",
        "0.0.0.0",
        "::1",
        "fe80::1%eth0",
        "::ffff:10.0.0.1",
        "64:ff9b::a00:1",
    ]
    assert not any(map(web.is_public, private)) and web.is_public("93.184.216.34")
