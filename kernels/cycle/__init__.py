"""One scheduling cycle: its heads, their order, flavor choice and backfill."""
