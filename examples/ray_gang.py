"""A gang that needs one rack, on a private Ray of two nodes. Needs the extra `ray`.

On a real cluster, replace `local_cluster` with `ray.init(address=...)`.
"""

import shunter
from shunter.hosts.ray import RayRunner, local_cluster


def worker():
    token = shunter.job_token()
    return f"pod {token.rank + 1} of {token.size} ran on node {token.node}"


queues = [shunter.ClusterQueue(team, {"cpu": cpus}, cohort="lab") for team, cpus in [("vision", 1), ("speech", 2)]]
nodes = [{"num_cpus": 1, "labels": {"rack": "r1"}}, {"num_cpus": 2, "labels": {"rack": "r2"}}]
gang = shunter.PodSet({"cpu": 1}, count=2, topology=shunter.TopologyRequest(required="rack"))

with local_cluster(*nodes), RayRunner(queues, levels=["rack"]) as runner:
    print(*runner.submit(worker, queue="vision", requests=gang).result(), sep="\n")
