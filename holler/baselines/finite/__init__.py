"""The agents for tasks whose states repeat, and the models that they search and solve."""
