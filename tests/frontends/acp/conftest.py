"""The ACP client that the tests in this folder share."""

import pytest

from tests.support.acp_client import AcpClient


@pytest.fixture
async def client(scratch, model):
    """Not yet started, so that a test can choose what it announces."""
    client = AcpClient(scratch)
    yield client
    await client.close()
