"""The syntax check that follows an edit, in CPU time."""

import time
from pathlib import PurePath

from benchmarks.figure import Figure, at_most
from benchmarks.rig import median_ms
from zagent_lsp.workspace.syntax import introduced_errors

LINES = 2000
TARGET_MS = 20
BLOCKS = {
    "a.py": "def scale_N(values, by):\n    total = sum(values)\n    return total * by + N\n\n\n",
    "a.json": '{\n  "name": "item N",\n  "tags": ["a", "b"],\n  "size": N\n},\n',
    "a.toml": '[item_N]\nname = "item N"\ntags = ["a", "b"]\nsize = N\n\n',
    "a.yaml": "item_N:\n  name: item N\n  tags: [a, b]\n  size: N\n\n",
    "a.js": "function scale_N(values, by) {\n  const total = sum(values);\n  return total * by + N;\n}\n\n",
    "a.ts": "function scale_N(values: number[]): number {\n  const total = sum(values);\n  return total + N;\n}\n\n",
    "a.go": "func scale_N(values []int, by int) int {\n\ttotal := sum(values)\n\treturn total*by + N\n}\n\n",
    "a.rs": "fn scale_N(values: &[i64], by: i64) -> i64 {\n    let total = sum(values);\n    total * by + N\n}\n\n",
    "a.sh": 'scale_N() {\n  total=$(sum "$1")\n  echo "$total" N\n}\n\n',
}


def check_ms(name: str, before: str, after: str, *, broken: bool) -> float:
    times = []
    for _ in range(15):
        began = time.process_time()
        errors = introduced_errors(PurePath(name), before, after)
        times.append(time.process_time() - began)
        assert bool(errors) == broken, name
    return median_ms(times)


def measure() -> list[Figure]:
    figures = []
    for name, block in BLOCKS.items():
        text = "".join(block.replace("N", str(number)) for number in range(LINES // block.count("\n")))
        text = f"[{text}0]\n" if name == "a.json" else text
        clean = check_ms(name, text, text.replace("200", "2000"), broken=False)
        broken = check_ms(name, text, text.replace("200", '200: ")', 1), broken=True)
        title = f"Syntax check of {LINES:,} lines of {PurePath(name).suffix}"
        figures += [at_most(title, clean, "ms", TARGET_MS), at_most(f"{title}, with an error", broken, "ms", TARGET_MS)]
    return figures
