"""Kubernetes manifests, files of them, and logs of events."""
