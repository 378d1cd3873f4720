"""Several schedulers behind one dispatcher, driven like a single scheduler."""

from shunter.federation._federation import Federation
from shunter.federation._results import ClusterAdmission, ClusterEviction, ClusterReason, FederationDecisions

__all__ = ["ClusterAdmission", "ClusterEviction", "ClusterReason", "Federation", "FederationDecisions"]
