"""Settings: their types, their layers, where they are stored, and which of them the user has trusted."""
