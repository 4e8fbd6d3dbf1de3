"""The model that holler.Agent learns, and the plan that it makes on it."""
