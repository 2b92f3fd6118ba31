"""YAML and JSON, read as kubectl reads them and written back with their layout."""
