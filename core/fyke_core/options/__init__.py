"""Typed settings, one module per subject."""
