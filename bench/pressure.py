"""Full clusters with a backlog, each of which can grow in one direction."""

from itertools import count

from scenarios import HOST

from shunter import (
    AdmissionCheck,
    ClusterQueue,
    Cohort,
    LocalQueue,
    Node,
    PodSet,
    Preemption,
    ResourceFlavor,
    Scheduler,
    Topology,
    TopologyRequest,
    Workload,
)

PREEMPTING = Preemption(within_queue="LowerPriority", reclaim="Any")
GPUS_A_JOB = 2


class FullCluster:
    """Every queue runs all that it can, half of it borrowed, and has as much again waiting. Operations go to `q0`."""

    def __init__(self, config, n_queues, jobs_a_queue, queues_a_cohort=None, on_nodes=False, shapes_differ=False):
        self.scheduler, self.numbers = Scheduler(config), count()
        self.shapes_differ = shapes_differ
        self.place = TopologyRequest(required="rack") if on_nodes else None
        self.flavor = ResourceFlavor("f", topology="fabric" if on_nodes else None)
        self.nodes = [node(index) for index in range(n_queues * jobs_a_queue if on_nodes else 0)]
        queues_a_cohort, gpus = queues_a_cohort or n_queues, jobs_a_queue * GPUS_A_JOB // 2
        quota, shared = {"f": {"gpu": gpus, "memory": 2**40}}, {"f": {"gpu": gpus * queues_a_cohort}}
        self.cohorts = [Cohort(f"c{index}", shared) for index in range(n_queues // queues_a_cohort)]
        self.queues = [
            ClusterQueue(f"q{index}", quota, f"c{index // queues_a_cohort}", preemption=PREEMPTING)
            for index in range(n_queues)
        ]
        entrances = [LocalQueue(queue.name, queue.name, queue.name) for queue in self.queues]
        fabric = [Topology("fabric", ["rack", HOST])] * on_nodes
        for thing in [
            self.flavor,
            AdmissionCheck("budget"),
            *fabric,
            *self.nodes,
            *self.cohorts,
            *self.queues,
            *entrances,
        ]:
            self.scheduler.apply(thing)
        for _ in ("running", "waiting"):
            for queue in self.queues:
                for _ in range(jobs_a_queue):
                    self.submit_to(queue.name)
            self.settle()
        assert len(self.scheduler.keys("running")) == n_queues * jobs_a_queue

    def new_job(self, queue="q0", priority=0):
        number = next(self.numbers)
        requests = {"gpu": 1, "memory": 1 + number * self.shapes_differ}
        return Workload(
            f"w{number}", queue, PodSet(requests, GPUS_A_JOB, topology=self.place), priority, namespace=queue
        )

    def submit_to(self, queue):
        self.scheduler.submit(job := self.new_job(queue))
        if queue == "q0":
            self.newest = job.key

    def running_key(self):
        return self.scheduler.running("q0")[0]

    def waiting_key(self):
        """Listing the queue would empty the processor's caches just before an operation is timed."""
        return self.newest

    def settle(self):
        stopping = True
        while stopping:
            decisions = self.scheduler.settle(0.0)
            stopping = decisions.preempted + decisions.evicted
            for eviction in stopping:
                self.scheduler.release(eviction.key)

    def replace(self, key):
        """Put a new job in the place of one that has been changed or has gone."""
        if key in self.scheduler:
            self.scheduler.finish(key)
        self.submit_to("q0")


def node(index, **fields):
    name = f"n{index}"
    return Node(
        name, {"gpu": GPUS_A_JOB, "memory": 2**40, "pods": 110}, {HOST: name, "rack": f"r{index // 32}"}, **fields
    )
