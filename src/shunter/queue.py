"""kube-scheduler's active, backoff and unschedulable queues, with no clock of their own."""

from shunter._kernels.backoff.queue import SchedulingQueue
from shunter._kernels.backoff.results import QueueCounts, QueueItem, QueueStats

__all__ = ["QueueCounts", "QueueItem", "QueueStats", "SchedulingQueue"]
