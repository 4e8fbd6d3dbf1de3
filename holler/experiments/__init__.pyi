from .report import Results as Results
from .report import load as load
from .report import write_report as write_report
from .runner import TrialsFailed as TrialsFailed
from .runner import run as run
