"""The composition root: it alone knows every part, and wires them together."""
