"""Builders of item vectors from sequences and random walks, all through one skip-gram."""
