"""Runs the benchmarks, each part in a process of its own, and prints one Markdown table. Linux only."""

import argparse
import importlib
import subprocess
import sys

from benchmarks.figure import Figure

PARTS = (
    "peers",
    "context",
    "server",
    "tools",
    "edits",
    "review",
    "growth",
    "sandbox",
    "extensions",
    "plain",
    "neovim",
    "vscode",
)
WITH_A_REAL_MODEL = {"tasks": "benchmarks.tasks.run", "first_token": "benchmarks.first_token"}


def row(figure: Figure) -> str:
    value = figure.value
    shown = value if isinstance(value, str) else f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    verdict = {True: "yes", False: "**no**", None: ""}[figure.met]
    return f"| {figure.name} | {f'{shown} {figure.unit}'.strip()} | {figure.target} | {verdict} |"


def main() -> int:
    if len(sys.argv) > 1 and sys.argv[1] in WITH_A_REAL_MODEL:
        return importlib.import_module(WITH_A_REAL_MODEL[sys.argv[1]]).main(sys.argv[2:])
    epilog = f"{' and '.join(WITH_A_REAL_MODEL)} use your own model, run alone, and have a --help of their own."
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__, epilog=epilog)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {', '.join(unknown)}")
    if arguments.here:
        print("\n".join(map(row, importlib.import_module(f"benchmarks.{arguments.parts[0]}").measure())))
        return 0
    print("| Measure | Figure | Target | Met |\n|---|---|---|---|")
    failures = 0
    for part in arguments.parts or PARTS:
        print(f"| **{part}** | | | |", flush=True)
        failures += subprocess.run([sys.executable, "-m", "benchmarks", "--here", part]).returncode != 0
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
