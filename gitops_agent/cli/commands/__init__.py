"""Each command's flags and help. It returns its exit status, and imports its work only when it runs."""
