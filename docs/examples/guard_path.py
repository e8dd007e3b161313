"""PreToolUse, for Edit|Write|Move|Delete: refuses changes to the folder `migrations`."""

import json
import os
import sys
from pathlib import Path

guarded = Path(os.environ["CLAUDE_PROJECT_DIR"], "migrations").resolve()
given = json.load(sys.stdin)["tool_input"]
for key in ("file_path", "new_path"):
    if key in given and Path(given[key]).resolve().is_relative_to(guarded):
        print("Migrations are generated. Change the model and run the generator.", file=sys.stderr)
        sys.exit(2)
