"""The tree of cohorts and queues, and their shares."""
