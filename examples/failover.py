"""Three clusters. The one that runs a job is cut off, and the job starts again on another."""

import shunter

clusters = {}
for name, gpus in [("east", 8), ("west", 4), ("north", 8)]:
    clusters[name] = shunter.Scheduler()
    clusters[name].apply(shunter.ClusterQueue("research", {"gpu": gpus}))
federation = shunter.Federation(clusters, lost_timeout=60)


def schedule(now):
    decisions = federation.settle(now)
    for run in decisions.lost:
        print(f"{now:>4.0f} s  gave up {run.key} (attempt {run.attempt}) on {run.cluster}")
    for run in decisions.admitted:
        print(f"{now:>4.0f} s  start {run.key} (attempt {run.attempt}) on {run.cluster}")
    return decisions.admitted


federation.submit(shunter.Workload("train", "research", {"gpu": 8}))
federation.submit(shunter.Workload("evaluate", "research", {"gpu": 8}))
first_run, evaluation = schedule(now=0)

federation.set_active("east", False, now=10)
print("  10 s  east can't be reached")
schedule(now=federation.next_deadline())
for cluster, reason in federation.explain("train").items():
    print(f"        train waits; {cluster}: {reason.message}")

federation.finish("evaluate", attempt=evaluation.attempt)
[second_run] = schedule(now=100)

# The first run went on behind the partition. Its report arrives too late to count.
federation.finish("train", attempt=first_run.attempt)
federation.set_active("east", True, now=200)
print(f" 200 s  east is back; train still runs on {federation.status('train').winner}")

federation.finish("train", attempt=second_run.attempt)
assert all(len(scheduler) == 0 for scheduler in clusters.values())
