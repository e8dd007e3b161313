"""The user's commands that run at fixed points of a turn, in Claude Code's format."""
