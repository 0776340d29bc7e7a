"""The commands as functions. Each composes its config, then imports only what it needs."""
