"""Text mode, for models that cannot call tools: their Markdown is turned into ordinary tool calls."""
