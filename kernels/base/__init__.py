"""Heaps, buffers, keys and settings, which know nothing of scheduling."""
