"""The Agent Client Protocol (ACP), for editors that draw the chat themselves. Only this package loads its SDK."""
