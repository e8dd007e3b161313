"""Child sessions, and the tools that start them and that they report with."""
