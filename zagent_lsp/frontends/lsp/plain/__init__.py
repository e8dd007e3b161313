"""All that works with no plugin, over standard LSP alone."""
