"""Turns events into state: the Faust app, event application, online learning and the log archiver."""
