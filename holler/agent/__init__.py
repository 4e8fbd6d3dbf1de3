"""holler.Agent: when it plans, what it wants, and what it trusts."""
