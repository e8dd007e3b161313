"""A soak's server has a temporary folder of its own, and may log no exception."""

import pytest

pytest.register_assert_rewrite(*(f"tests.soak.{name}" for name in ("chat", "holdings", "project", "user")))


@pytest.fixture
def scratch(scratch):
    (temporary := scratch.folder / "tmp").mkdir()
    scratch.env["TMPDIR"] = str(temporary)
    (log := scratch.folder / "stderr.log").touch()
    yield scratch
    assert "Traceback" not in log.read_text(), log.read_text()[-3000:]
