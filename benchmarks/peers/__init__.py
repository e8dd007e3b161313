"""zagent beside pi and Codex, in one run. It needs root, `unshare`, `ip` and, to install the peers, micromamba."""

import json
import subprocess
import sys

from benchmarks.figure import Figure
from benchmarks.peers.agents import Codex, Pi


def measure() -> list[Figure]:
    """The peers are installed here, and run where there is only loopback."""
    for peer in (Pi(), Codex()):
        peer.install()
    inside = subprocess.run(
        ["unshare", "-n", sys.executable, "-m", "benchmarks.peers.compare"], stdout=subprocess.PIPE, check=True
    )
    return [Figure(*fields) for fields in json.loads(inside.stdout)]
