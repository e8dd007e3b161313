"""Records what the agent changes in files, and lets the user review it, take it back and redo it."""
