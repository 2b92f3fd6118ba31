"""Files, programs and the errors that stop a command."""
