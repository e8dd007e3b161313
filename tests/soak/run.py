"""The length, seed and settings of a soak. ZAGENT_SOAK_STEPS=10000 is the long run; ZAGENT_SOAK_SEED varies it."""

import os
import sys
from pathlib import Path

import pytest

STEPS = int(os.environ.get("ZAGENT_SOAK_STEPS", 240))
SEED = int(os.environ.get("ZAGENT_SOAK_SEED", 1))
MARKS = [pytest.mark.timeout(180 + STEPS), pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")]

STORE_MB = 0.08
"""The `snapshots.max_mb` of a soak, so small that contents expire."""
WINDOW = 16_000
MODELS = ("tools", "gpt-5", "markdown")
SETTINGS = f"""
[context]
window = {WINDOW}
max_attempts = 1
[permissions]
deny = ["Bash(touch ruled*)"]
[snapshots]
max_mb = {STORE_MB}
[models.tools]
[models.gpt-5]
[models.markdown]
tool_calls = "text"
[mcp_servers.s]
command = '{sys.executable}'
args = ['{Path(__file__).parents[1] / "support/mcp_server.py"}']
"""
