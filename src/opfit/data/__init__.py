"""Paths into plain data, and differences between two values."""
