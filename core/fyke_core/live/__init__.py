"""Shared state that every worker mirrors in memory: catalogue, trends and co-visits."""
