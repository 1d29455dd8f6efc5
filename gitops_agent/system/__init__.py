"""The machine: subprocesses, files and programs. Content from a source is untrusted everywhere in here."""
