"""Quota and nodes, added up from the admissions and held against the applied objects, with no help from the kernels."""

import math
from collections import Counter

from shunter import Quota

NO_QUOTA = Quota(0)


def holdings(host):
    """What is in use, by (queue, flavor, resource) and by (node, resource or number of a GPU)."""
    in_queues, on_nodes = Counter(), Counter()
    for key in host.books.phase:
        admission = host.admission(key)
        for index, held in enumerate(admission.pod_sets if admission else ()):
            for resource, amount in held.usage.items():
                in_queues[admission.queue, held.flavors[resource], resource] += amount
            if held.domains and sum(held.domains.values()) == held.count:  # Else some are done, who knows where.
                requests = {**host.workload(key).pod_sets[index].requests, "pods": 1}
                for domain, pods in held.domains.items():
                    on_nodes.update({(domain[-1], resource): pods * amount for resource, amount in requests.items()})
        for pod in admission.pods if admission and getattr(host.config, "devices", ()) else ():
            if not pod.host.startswith("r"):  # One that was given only a rack has no devices.
                on_nodes.update(device_shares(pod, host.workload(key)))
    return in_queues, on_nodes


def device_shares(pod, workload):
    [wanted] = [each.requests.get("gpu", 0) for each in workload.pod_sets if each.name == pod.pod_set]
    indices = pod.devices.get("gpu", ())
    assert len(set(indices)) == len(indices) == math.ceil(wanted), f"a pod has other devices than it asked for: {pod}"
    return {(pod.host, index): min(wanted, 1) for index in indices}


def parent_of(owner):
    return owner.cohort if hasattr(owner, "cohort") else owner.parent


class Tree:
    """The queues and cohorts, as far as one resource of one flavor goes."""

    def __init__(self, books, in_queues, flavor, resource):
        self.queues, self.cohorts = books.of_kind("ClusterQueue"), books.of_kind("Cohort")
        self.in_queues, self.flavor, self.resource = in_queues, flavor, resource
        self.owners = self.queues | self.cohorts

    def quota(self, name):
        for group in self.owners[name].quota if name in self.owners else ():
            if self.resource in group.flavors.get(self.flavor, ()):
                return group.flavors[self.flavor][self.resource]
        return NO_QUOTA

    def totals(self, name):
        """What it and its members own, what of that it keeps to itself, and what it uses."""
        quota = self.quota(name)
        owned, used = quota.nominal, self.in_queues[name, self.flavor, self.resource]
        for member in self.owners.values():
            if parent_of(member) == name:
                its_owned, its_kept, its_used = self.totals(member.name)
                owned += its_owned - its_kept
                used += max(0, its_used - its_kept)
        return owned, 0 if quota.lending_limit is None else max(0, owned - quota.lending_limit), used

    def overdrawn(self, name):
        """Whether it, or a cohort that it draws on, uses more than it may."""
        owned, kept, used = self.totals(name)
        parent = parent_of(self.owners[name]) if name in self.owners else None
        limit = 0 if parent is None else self.quota(name).borrowing_limit
        if limit is not None and used > owned + limit:
            return True
        return parent is not None and used > kept and self.overdrawn(parent)


def check_growth(books, before, after):
    """A smaller quota or node can leave too much in use, so only what has grown must be within its limit."""
    for queue, flavor, resource in after[0] - before[0]:
        tree = Tree(books, after[0], flavor, resource)
        assert not tree.overdrawn(queue), f"quota is overcommitted: {resource} of {flavor} in {queue}"
    nodes = books.of_kind("Node")
    for name, resource in after[1] - before[1]:
        if name in nodes:
            limit = 1 if isinstance(resource, int) else nodes[name].allocatable[resource]
            assert after[1][name, resource] <= limit, f"a node is overcommitted: {resource} of {name}"
