"""Agents, and the episode loop that runs them."""
