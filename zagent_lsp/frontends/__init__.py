"""The ways in: the language server, the command line and the demo. They draw a session, and decide nothing."""
