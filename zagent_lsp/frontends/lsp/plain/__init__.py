"""The front end for an editor with no plugin: the chat file, code actions and commands, over standard LSP alone."""
