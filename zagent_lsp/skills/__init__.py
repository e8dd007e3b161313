"""Skills, slash commands and agent types, from Markdown files. Only a trusted skill can allow anything."""
