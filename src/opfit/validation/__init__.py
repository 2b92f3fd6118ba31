"""The API server's rules for names, selectors and placement, which profiles and objects are both held to."""
