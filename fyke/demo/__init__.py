"""A generated world, and the stage that the demo sets up on it."""
