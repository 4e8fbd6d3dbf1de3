"""Experiments: descriptions, the runner, statistics and the report."""
