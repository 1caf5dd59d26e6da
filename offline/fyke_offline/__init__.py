"""Imports files and builds model bundles from the log."""
