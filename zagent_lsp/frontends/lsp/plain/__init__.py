"""What works over standard LSP alone, with no plugin: the chat file, code actions, diagnostics and commands."""
