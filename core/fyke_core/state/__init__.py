"""A user's state: its byte layout and the transitions that events cause."""
