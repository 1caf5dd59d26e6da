"""Answers recall requests: channels, filters, blending, hot reload and the network interfaces."""
