"""The table of settings, with their Kubernetes shapes and merge rules."""
