"""Commands and terminal output. Heavy modules are imported inside commands, so that `--help` stays quick."""
