"""Learning which states are alike."""
