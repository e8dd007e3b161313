"""Judges what a tool call asks for. It asks nobody, and runs only git and rg, to learn what a command would read."""
