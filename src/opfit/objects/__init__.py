"""Kubernetes objects, and the rules of the API server that every layer shares."""
