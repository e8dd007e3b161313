"""The language server. Only this package and the demo client know pygls and lsprotocol."""
