"""Departures from Kueue's decisions that a configuration can ask for."""

IMPROVEMENTS = ("stable-fair-preemption", "hold-for-preemptor", "placeable-flavor", "fair-refill", "wake-on-delete")
