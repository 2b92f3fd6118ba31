"""Values that cannot be made again: those that a chart generates, and those that its user no longer gives."""
