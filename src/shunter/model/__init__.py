"""Frozen, validated descriptions of queues, workloads and nodes."""
