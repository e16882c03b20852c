"""The operating system: processes, threads, git, files, the mutex and secrets."""
