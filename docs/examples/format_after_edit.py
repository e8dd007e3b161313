"""PostToolUse, for Edit|Write: formats a Python file that the agent has changed."""

import json
import subprocess
import sys

path = json.load(sys.stdin)["tool_input"]["file_path"]
if path.endswith(".py"):
    formatted = subprocess.run([sys.executable, "-m", "ruff", "format", "--", path], capture_output=True, text=True)
    if formatted.returncode:
        print(formatted.stderr, file=sys.stderr)
        sys.exit(2)
