"""From a model and targets to a controller that says how far it can be trusted."""
