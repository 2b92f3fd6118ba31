"""What changes between two versions of an operator, told without a cluster."""
