"""Fyke: a streaming, real-time retrieval engine for recommenders."""
