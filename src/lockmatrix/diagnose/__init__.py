"""`check`, `why` and `diff`: they read the locks and write nothing."""
