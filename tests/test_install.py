"""The product as a user installs it, run outside the checkout. It needs a package index, so only CI runs it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.timeout(600)
@pytest.mark.skipif(os.environ.get("CI") != "true", reason="downloads packages; set CI=true")
def test_the_wheel_and_a_git_install_each_run_the_demo(scratch):
    programs = scratch.folder / "venv" / ("Scripts" if sys.platform == "win32" else "bin")
    subprocess.run([sys.executable, "-m", "venv", programs.parent], check=True)
    subprocess.run([programs / "pip", "wheel", "-q", "--no-deps", "-w", scratch.folder, ROOT], check=True)
    (wheel,) = scratch.folder.glob("*.whl")
    for source in ([wheel], ["--force-reinstall", "--no-deps", f"git+{ROOT.as_uri()}"]):
        subprocess.run([programs / "pip", "install", "-q", *source], check=True)
        demo = subprocess.run(
            [programs / "zagent-lsp", "demo"], cwd=scratch.root, env=scratch.env, capture_output=True, text=True
        )
        assert demo.returncode == 0 and "Ran 1 test" in demo.stdout, demo.stdout + demo.stderr
