"""Imports files and builds model bundles from the log."""

import os

# Before torch loads. Its threads otherwise spin while they wait, and training crawls once a server shares its cores.
os.environ.setdefault("GOMP_SPINCOUNT", "3000")
