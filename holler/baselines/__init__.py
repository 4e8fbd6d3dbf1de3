"""The papers' agents, and the baselines that they were compared with."""
