"""Snapshot records, and the invariants."""
