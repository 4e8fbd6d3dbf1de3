"""Which planner makes the next plan: the graph or the networks."""

from holler.agent.basis import Basis
from holler.agent.evidence import Evidence
from holler.agent.on_graph import GraphBasis, is_scouting
from holler.model.steps import find_variables

# The most columns that the graph's nodes cover well enough to explore, and to control precisely.
GRAPH_COLUMNS, FINE_COLUMNS = 6, 4


def suits_graph(evidence: Evidence, cautious: bool, last: Basis | None) -> bool:
    """Whether the task is small, and still to be explored or else known from logs alone.

    The graph seeks out every corner of a few variables, and fits angles that wrap. Networks control
    more finely and in more variables, but need rewards that lead the way.
    """
    if not evidence.choices.actions.choices:
        return False
    searching = evidence.is_search or is_scouting(evidence)
    most = FINE_COLUMNS if evidence.found_goal and not cautious else GRAPH_COLUMNS
    if searching and type(last) is GraphBasis and len(last.columns) <= most:
        return True  # without the cost of a new metric at each renewal of the explorer's goals
    columns = evidence.columns
    if (searching or cautious) and len(columns) <= most:
        return True
    return len(columns) <= GRAPH_COLUMNS and any(find_variables(evidence.log, columns)["frequency"])
