"""Builders of the channels that keep a table of nearest neighbours."""
