"""Flux's HelmReleases and Argo CD's Applications: which chart they deploy, and derived values written into them."""
