"""Which running pods are not fitted, and which images they run."""
