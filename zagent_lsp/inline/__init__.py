"""Inline edits: one request to the model that rewrites the selected lines."""
