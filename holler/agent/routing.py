"""Which planner makes the next plan: the graph or the networks."""

from holler.agent.basis import Basis
from holler.agent.evidence import Evidence
from holler.agent.on_graph import GraphBasis
from holler.agent.planners.runaways import without_runaways
from holler.metric.evidence import Regression
from holler.metric.sample import rms
from holler.model.steps import Steps, find_variables

# The most columns that the graph's nodes cover well enough to explore, and to control precisely.
GRAPH_COLUMNS, FINE_COLUMNS = 6, 4
# The least samples for which the graph explores a small task first, and those for each column that
# it controls precisely. With fewer, networks may settle for the best that they have met, and with
# more they have less time to learn.
SCOUTING, SCOUTING_EACH = 200, 250
# The graph has a grid of actions, and plans on mean outcomes. That is too rough if in a step every
# variable moves by this share of its spread, or by this share that no linear law explains.
LONG_STRIDE, MUCH_CHANCE = 0.6, 0.22


def suits_graph(evidence: Evidence, cautious: bool, last: Basis | None) -> bool:
    """Whether the task is small, and still to be explored or else known from logs alone.

    The graph seeks out every corner of a few variables, and fits angles that wrap. Networks control
    more finely and in more variables, but need rewards that lead the way.
    """
    if not evidence.choices.actions.choices:
        return False
    if type(last) is GraphBasis and _explores(evidence, cautious, len(last.columns)):
        return True  # without the cost of a new metric at each renewal of the explorer's goals
    columns = evidence.columns
    if len(columns) > GRAPH_COLUMNS:
        return False
    if _explores(evidence, cautious, len(columns)) or (cautious and not _outgrows(evidence)):
        return True
    return any(find_variables(evidence.log, columns)["frequency"])


def _outgrows(evidence: Evidence) -> bool:
    """Whether set-points or runaways spread the nodes thin, or steps are too long or too random."""
    log = evidence.paid
    variables = find_variables(log, evidence.columns)
    steps = Steps.of(log, variables, evidence.features)
    settings = steps.settings[variables["column"] < evidence.memory.size]
    if len(settings) >= FINE_COLUMNS and settings.any():
        return True
    moves = ((steps.nexts - steps.states) / (steps.states.std(axis=0) + 1e-12))[:, ~steps.settings]
    strides, chances = rms(moves), rms(Regression(steps.inputs).residuals(moves))
    rough = (strides > LONG_STRIDE) | (chances > MUCH_CHANCE)
    return bool(rough.size and rough.all()) or len(without_runaways(log)) < len(log) / 2


def _explores(evidence: Evidence, cautious: bool, columns: int) -> bool:
    """Whether a task of so many columns is a search, or it is too soon to say."""
    fine = columns <= FINE_COLUMNS
    if not fine and evidence.found_goal and not cautious:
        return False
    scouting = max(SCOUTING, SCOUTING_EACH * columns * fine)
    return evidence.is_search or (evidence.count < scouting and not evidence.log.terminated.any())
