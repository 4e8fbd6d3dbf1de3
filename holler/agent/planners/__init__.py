"""Ways to turn a model into a policy."""
