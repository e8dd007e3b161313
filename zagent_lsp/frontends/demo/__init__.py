"""A whole turn against the real server, with a small LSP client and a scripted model."""
