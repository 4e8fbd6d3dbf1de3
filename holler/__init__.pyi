# The one list of public names. `lazy_loader` imports each on first use, so that a simulator never
# waits for scikit-learn or pandas.

from . import envs as envs
from . import experiments as experiments
from . import metric as metric
from .agent.agent import Agent as Agent
from .baselines.finite.capi import CAPI as CAPI
from .baselines.finite.mancapi import ManCAPI as ManCAPI
from .baselines.finite.q_learning import QLearning as QLearning
from .baselines.finite.value_iteration import value_iteration as value_iteration
from .baselines.fitted_rmax import FittedRMax as FittedRMax
from .baselines.sarsa import Sarsa as Sarsa
from .control.controller import Controller as Controller
from .data.errors import InsufficientData as InsufficientData
from .data.transitions import Transitions as Transitions
from .index.casebase import CaseBase as CaseBase
from .index.kdtree import KDTree as KDTree
from .loading import load as load
from .logs import read_log as read_log
from .metric.learner import Holler as Holler
from .metric.logdet import LogDetMetric as LogDetMetric
from .model.model import Model as Model
from .runtime.episodes import collect as collect
from .runtime.episodes import evaluate as evaluate

__version__: str
