"""A scheduler that is kept in a file, and goes on after its process is killed."""

from shunter.durable._scheduler import DurableScheduler, Reconciliation

__all__ = ["DurableScheduler", "Reconciliation"]
