"""Transitions, and the saved-file format."""
