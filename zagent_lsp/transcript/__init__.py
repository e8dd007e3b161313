"""The list of items that a chat shows: one fold over the log, and an overlay for what is still in flight."""
