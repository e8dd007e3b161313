"""MCP servers, through the official SDK. A slow or dead one never holds up a turn."""
