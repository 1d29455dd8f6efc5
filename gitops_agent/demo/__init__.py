"""What `make demo` runs. It uses the agent only through its command line, as a user would."""
