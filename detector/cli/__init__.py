"""The `detector` command: arguments, help, messages and exit status."""
