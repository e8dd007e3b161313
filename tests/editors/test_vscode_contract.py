"""What the extension knows of the server beyond the schema still holds."""

import json
from pathlib import Path
from typing import get_args

from zagent_lsp import __version__
from zagent_lsp.base.messages import Mode
from zagent_lsp.config.settings import Settings
from zagent_lsp.providers.presets import PRESETS

EXTENSION = Path(__file__).parents[2] / "editors/vscode"
MANIFEST = json.loads((EXTENSION / "package.json").read_text(encoding="utf-8"))
SETTINGS = MANIFEST["contributes"]["configuration"]["properties"]


def test_the_extension_has_the_version_of_the_server_it_carries():
    assert MANIFEST["version"] == __version__


def test_every_setting_of_the_server_is_offered_and_none_to_a_workspace():
    offered = {name.removeprefix("zagent.") for name in SETTINGS if not name.startswith("zagent.server.")}
    assert offered == {*Settings.__struct_fields__, "permissions", "hooks", "mcp_servers"}
    assert {setting["scope"] for setting in SETTINGS.values()} == {"machine"}
    assert SETTINGS["zagent.mode"]["enum"] == list(get_args(Mode))


def test_the_providers_on_offer_are_presets_with_their_own_key_variables():
    for provider in json.loads((EXTENSION / "src/server/providers.json").read_text()):
        assert provider.get("key") == next(iter(PRESETS[provider["name"]].keys), None)


async def test_the_server_lists_the_models_of_a_table_or_a_provider(editor, model, scratch):
    model.documents["/v1/models"] = {"data": [{"id": "small"}, {"id": "large"}]}
    scratch.env["VLLM_BASE_URL"] = model.url
    await editor.start(options={"models": {"mine": {"base_url": model.url}, "none": {"base_url": f"{model.url}/x"}}})

    assert await editor.request("zagent/model/list", source="mine") == {"models": ["small", "large"]}
    assert await editor.request("zagent/model/list", source="vllm/") == {"models": ["small", "large"]}
    assert await editor.request("zagent/model/list", source="none") == {"models": []}


async def test_a_stored_key_that_no_model_names_is_kept_from_commands(editor, scratch):
    scratch.env["ZAGENT_KEY_0A"] = "left-over"
    await editor.start()

    assert (await editor.use("Bash", command="sh -c 'echo [$ZAGENT_KEY_0A]'"))["output"] == "[]"


async def test_a_session_is_listed_as_blank_until_it_holds_a_prompt(editor):
    await editor.start()
    await editor.session()
    (before,) = (await editor.request("zagent/session/list"))["sessions"]
    await editor.run("hello")
    (after,) = (await editor.request("zagent/session/list"))["sessions"]

    assert (before.get("blank"), after.get("blank")) == (True, None)


async def test_a_fork_is_listed_under_a_title_of_its_own(editor):
    await editor.start()
    await editor.run("hello")
    (original,) = (await editor.request("zagent/session/list"))["sessions"]
    await editor.request("zagent/session/fork", sessionId=original["sessionId"])
    listed = (await editor.request("zagent/session/list"))["sessions"]

    assert sorted(session["title"] for session in listed) == ["Copy: hello", "hello"]
