"""The built-in tools. Each plans a call without doing anything, and the runtime decides whether it runs."""
