"""Transitions, the logs that they come from, and the saved-file format."""
