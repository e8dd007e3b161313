"""Child processes: their environment, their output and their end. Also our own git calls, and the sandbox."""
