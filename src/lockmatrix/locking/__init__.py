"""One plan for all targets: resolve, agree, explain, write."""
