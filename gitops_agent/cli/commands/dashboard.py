"""`agent ui`."""

COMMANDS = ()
