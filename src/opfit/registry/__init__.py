"""Copying images to where a profile points: between registries, or through a directory. Nothing here prints."""
