"""Experiments described as data: run them, load their results, and report on them."""

from holler.data.results import Results, load
from holler.experiments.report import write_report
from holler.experiments.runner import TrialsFailed, run

__all__ = ["Results", "TrialsFailed", "load", "run", "write_report"]
