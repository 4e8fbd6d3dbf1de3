"""From a table to Transitions, with each guess reported."""
