"""What every layer may use: errors, ids, text, messages and small files. It knows nothing of sessions."""
