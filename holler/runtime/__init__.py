"""What every agent shares: the base class, spaces, the episode loop, evaluate and collect."""
