"""Offer a workload to several clusters and start it on the first that admits it, as MultiKueue does."""

from shunter.dispatch._dispatcher import Dispatcher
from shunter.dispatch._offers import Action, DispatchStatus

__all__ = ["Action", "DispatchStatus", "Dispatcher"]
