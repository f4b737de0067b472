"""The language server. `server` implements the protocol, and `worker` processes analyze the source."""
