"""The user of an editor with no plugin, who has a chat file open."""

import pytest

from tests.support.plain_user import PlainUser


@pytest.fixture
async def user(editor):
    return await PlainUser(await editor.start(None)).open_chat()
