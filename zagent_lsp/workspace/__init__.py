"""Reads and changes files, whether they are open in the editor or only on disk."""
