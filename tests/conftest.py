import pytest
from hypothesis import HealthCheck, settings

from tests.support.scratch import Scratch

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")


@pytest.fixture
def scratch(tmp_path):
    return Scratch(tmp_path)
