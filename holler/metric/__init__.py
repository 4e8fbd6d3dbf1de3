"""Learning which states are alike."""

from holler.metric.columns import Relevance, relevance

__all__ = ["Relevance", "relevance"]
