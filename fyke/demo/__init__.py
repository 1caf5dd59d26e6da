"""A generated world, and the demo that runs on it."""
