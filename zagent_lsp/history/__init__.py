"""The append-only log of a session, and the view that is folded from it. There is no other list of messages."""
