"""Judges what a tool call asks for. It runs nothing and asks nobody."""
