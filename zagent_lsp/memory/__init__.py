"""What the agent keeps from one session to the next. The Markdown files are the truth."""
