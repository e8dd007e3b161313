"""Stop: sends the agent back to work while the tests fail."""

import json
import subprocess
import sys

if json.load(sys.stdin)["tool_call_count"]:
    tests = subprocess.run([sys.executable, "-m", "pytest", "-q", "-x"], capture_output=True, text=True)
    if tests.returncode == 1:
        print(json.dumps({"decision": "block", "reason": f"The tests fail:\n{tests.stdout[-3000:]}"}))
