"""What is wrong in a cluster now. docs/audit.md describes the findings."""
