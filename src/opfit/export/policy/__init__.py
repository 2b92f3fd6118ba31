"""A profile as admission policies, which the API server runs by itself."""
