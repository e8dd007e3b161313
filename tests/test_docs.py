"""The docs' examples load, their links lead somewhere, and their lists are complete."""

import json
import re
from pathlib import Path

import msgspec
import pytest

from zagent_lsp.api.events import payload_types
from zagent_lsp.app.checking import check_file
from zagent_lsp.config.app_dirs import AppDirs
from zagent_lsp.config.settings import ModelSettings, Settings
from zagent_lsp.frontends.lsp import protocol
from zagent_lsp.providers.presets import PRESETS

ROOT = Path(__file__).parents[1]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in (ROOT / "README.md", *ROOT.glob("docs/*.md"))
}
EDITORS = ("docs/editors.md", "docs/neovim.md", "docs/vscode.md")


def examples(language):
    pages = (text for name, text in PAGES.items() if name not in EDITORS)
    return [block for text in pages for block in re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)]


@pytest.mark.parametrize("text", examples("toml"), ids=lambda text: text.split()[0])
def test_settings_examples_load(scratch, text):
    assert check_file(scratch.root / ".zagent/config.toml", text, AppDirs.of(scratch.env)) == []


@pytest.mark.parametrize("text", examples("markdown"), ids=lambda text: text.split()[2])
def test_skill_and_agent_examples_load(scratch, text):
    name = ".claude/agents/a.md" if "maxTurns" in text else ".claude/skills/s/SKILL.md"
    # None would mean that no checker knows this kind of file.
    assert check_file(scratch.root / name, text, AppDirs.of(scratch.env)) in ([], ())


def test_the_client_features_example_is_complete():
    assert set(json.loads(examples("json")[0])) == set(protocol.ClientFeatures.__struct_encode_fields__)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_a_file_and_a_heading(page):
    for target, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles], (
                target,
                heading,
            )


def test_every_method_event_and_provider_is_documented():
    methods = [*protocol.CLIENT_REQUESTS, *protocol.CLIENT_NOTIFICATIONS, *protocol.SERVER_REQUESTS]
    methods += protocol.SERVER_NOTIFICATIONS
    assert [
        name
        for name in (*methods, *(kind.type for kind in payload_types()))
        if f"`{name}`" not in PAGES["docs/protocol.md"]
    ] == []
    assert [name for name in PRESETS if f"`{name}`" not in PAGES["docs/models.md"]] == []


def test_the_messages_under_troubleshooting_are_the_products_own():
    sources = (*ROOT.glob("zagent_lsp/**/*.py"), *ROOT.glob("editors/nvim/lua/**/*.lua"))
    code = "".join(path.read_text(encoding="utf-8") for path in sources)
    messages = re.findall(r"“(.*?)”", PAGES["docs/troubleshooting.md"])
    assert messages
    assert [message for message in messages if not re.search(re.escape(message).replace("…", ".+"), code)] == []


def test_every_setting_is_documented():
    tables = [msgspec.to_builtins(Settings()), msgspec.to_builtins(ModelSettings())]
    tables += [value for table in tables for value in table.values() if isinstance(value, dict)]
    text = "".join(examples("toml"))
    assert [key for table in tables for key in table if not re.search(rf"\b{key} =|\[{key}\b", text)] == []


async def test_every_tool_and_command_is_documented(agent, model):
    await agent.run()
    first_cells = " ".join(re.findall(r"^\| ([^|]+) \|", PAGES["docs/tools.md"], re.MULTILINE))
    assert set(model.last.tools) - set(re.findall(r"\w+", first_cells)) == set()
    assert [
        command.name for command in await agent.session.commands() if f"`/{command.name}" not in PAGES["docs/cli.md"]
    ] == []
