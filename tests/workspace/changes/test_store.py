"""The snapshot store is small, shared by forks, and bounded in size and age."""

import os
import random
import time

import pytest

from tests.support.model_server import call
from zagent_lsp.app.snapshot_diagnosis import diagnose_snapshots
from zagent_lsp.config.settings import SnapshotSettings
from zagent_lsp.workspace.changes.expiry import DAY_SECONDS, Expiry
from zagent_lsp.workspace.changes.store import MissingSnapshotError, Snapshots


def age(folder, days):
    for path in folder.rglob("*"):
        os.utime(path, (0, time.time() - days * DAY_SECONDS))


def test_fifty_edits_of_a_large_file_cost_little_more_than_one_copy(tmp_path):
    chance, store = random.Random(1), Snapshots(tmp_path / "project/session")
    data, stored = bytearray(chance.randbytes(1_400_000)), {}
    for _ in range(50):
        data.insert(chance.randrange(len(data)), 0)
        stored[store.put(bytes(data), tmp_path / "file", sync=False)] = hash(bytes(data))
    assert Expiry(tmp_path).sizes()[0] < 1_600_000
    assert all(hash(store.get(digest)) == expected for digest, expected in stored.items())


def test_a_damaged_content_is_never_returned_and_is_stored_again(tmp_path):
    store = Snapshots(tmp_path)
    digest = store.put(b"content")
    for damage in (b"", b"W", b"D" + digest.encode(), b"Wjunk"):
        (tmp_path / "contents" / digest).write_bytes(damage)
        with pytest.raises(MissingSnapshotError):
            store.get(digest)
        assert store.get(store.put(b"content")) == b"content"


def test_the_cap_holds_and_drops_the_oldest_but_no_base_that_is_in_use(tmp_path):
    chance, expiry = random.Random(2), Expiry(tmp_path / "sessions")
    expiry.limits = SnapshotSettings(max_mb=1)
    store = Snapshots(tmp_path / "sessions/project/session", expiry.make_room)
    base, digests = chance.randbytes(100_000), []
    for number in range(30):
        digests.append(store.put(chance.randbytes(100_000), sync=False))
        edited = store.put(base + b"%d" % number, tmp_path / "file", sync=False)
        assert sum(expiry.sizes()) < 1.1 * (1 << 20)
    assert store.get(digests[-1]) and store.get(edited) == base + b"29"
    with pytest.raises(MissingSnapshotError):
        store.get(digests[0])


async def test_forks_share_contents_which_expire_unlike_those_of_the_first_release(agent, model, scratch):
    scratch.configure("[snapshots]\nkeep_days = 7")
    scratch.write("f", "old\n")
    model.script(call("Edit", file_path="f", old_string="old", new_string="new"))
    await agent.run()
    expiry, folder = agent.services.expiry(), agent.history.path.with_suffix("")
    size = expiry.sizes()[0]
    fork = await agent.app.fork_session(agent.session.id)
    assert expiry.sizes() == (size, 0) and await fork.review() == await agent.session.review() != []
    released = scratch.write(folder / "snapshots" / ("0" * 64), "x" * 100)
    age(folder, 6), expiry.sweep()
    assert expiry.sizes() == (size, 100)
    age(folder, 8), expiry.sweep()
    assert expiry.sizes() == (0, 100) and released.exists()
    assert "its snapshot has expired" in (await fork.undo()).describe() and scratch.read("f") == b"new\n"
    limits, old = (finding.text for finding in await diagnose_snapshots(agent.services))
    assert "at most 2,000 MB" in limits and "7 days" in limits and "never expire" in old
