"""Skills, slash commands and agent types, from Markdown files. Whoever wrote them, they grant nothing."""
