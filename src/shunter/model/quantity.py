"""Kubernetes quantities, kept exact."""

from decimal import Decimal

Amount = int | Decimal
"""A quantity in natural units (cores, bytes): an int where it is whole."""
