"""What must be true of each workload, going by the calls and their results.

Host passes each call that succeeds to the method of the same name, if there is one: the result, then the arguments.
"""

from operator import attrgetter

from msgspec.structs import replace

from shunter import Workload

BY_KEY = attrgetter("key")
# The calls that move a workload on, and the states in which it must be let.
NEEDS = {
    "release": ["stopping"],
    "eviction_failed": ["stopping"],
    "evict": ["reserved", "running", "stopping"],
    "admission_failed": ["reserved", "running"],
    "report_ready": ["running", "stopping"],
}


def name_of(thing):
    namespace = getattr(thing, "namespace", None)
    return f"{namespace}/{thing.name}" if namespace else thing.name


def rows_of(like, keys, kinds, priorities):
    """The workloads that a call of `submit_columns` stands for."""
    columns = zip(keys, kinds, priorities, strict=True)
    return [replace(like[kind], key=key, priority=priority) for key, kind, priority in columns]


class Books:
    """The host's view. Checks and timers act at once, and until a cycle has reported that, it is `behind`."""

    def __init__(self, host):
        self.host = host
        self.waiting, self.reserved, self.running, self.stopping = {}, {}, {}, {}  # sets, ordered so that runs repeat
        self.phases = {name: getattr(self, name) for name in ("waiting", "reserved", "running", "stopping")}
        self.phase = {}  # each key, to the one of those that has it
        self.resumes_as = {}  # the phase that each stopping workload came from
        self.revised = set()  # running on other terms than it started on, which it may go back to
        self.predecessor = {}  # the slice that a running one replaced, which may come back
        self.not_before = {}
        self.passed = {}  # the checks that the host has called ready for each workload
        self.objects = {}  # by kind and name
        self.supervised = bool(getattr(host.config, "controllers", False) or getattr(host.config, "pods_ready", None))
        self.behind = self.reconfigured = False  # since the last cycle
        self.crossed = {}  # keys whose news crossed a call of the host's, so that the order is unknown

    def of_kind(self, kind):
        return {name: thing for (its_kind, name), thing in self.objects.items() if its_kind == kind}

    def state(self, key):
        return next((name for name, keys in self.phases.items() if key in keys), "gone")

    def told_state(self, key):
        state = self.host.scheduler.state(key)
        return state if state in self.phases else "waiting"

    def enter(self, key, phase):
        self.phase[key] = phase
        phase[key] = None

    def move(self, key, source, target, event):
        assert key in source, f"{event}: {key} is {self.state(key)} in the books"
        del source[key]
        self.enter(key, target)

    def stop(self, key, event):
        self.resumes_as[key] = self.reserved if key in self.reserved else self.running
        self.move(key, self.resumes_as[key], self.stopping, event)

    def forget(self, key):
        assert key in self.phase, f"a workload ended twice: {key}"
        del self.phase.pop(key)[key]
        self.not_before.pop(key, None)
        self.passed.pop(key, None)

    def take_its_word(self, key):
        """For the few outcomes that the calls and results leave open."""
        self.phase.get(key, {}).pop(key, None)
        self.enter(key, self.phases[self.told_state(key)])
        self.not_before.pop(key, None)
        self.resumes_as.pop(key, None)
        self.revised.add(key)

    def must_accept(self, call, subject):
        """Whether refusing this call would be a fault."""
        if call in NEEDS:
            return self.state(subject) in NEEDS[call] and subject not in self.crossed
        if call in ("submit", "create"):
            return isinstance(subject, Workload) and subject.key not in self.phase and subject.status is None
        if call in ("finish", "delete", "state", "workload", "admission", "workload_status", "explain"):
            return subject in self.phase
        if call in ("submit_many", "finish_many"):
            keys = (
                {each.key for each in subject} - self.phase.keys()
                if call == "submit_many"
                else self.phase.keys() & subject
            )
            return len(keys) == len(subject)
        return call in ("cycle", "settle")

    def look_for_news(self, key):
        if key in self.phase and self.told_state(key) != self.state(key):
            self.crossed[key] = None

    # Objects

    def apply(self, _, thing):
        if isinstance(thing, Workload):
            return self.submit(None, thing)
        self.objects[type(thing).__name__, name_of(thing)] = thing
        if getattr(thing, "checks", None):
            self.supervised = self.behind = True
        self.reconfigured = True

    def remove(self, _, kind, name):
        if kind == "Workload":
            return self.forget(name)
        del self.objects[kind, name]
        self.reconfigured = True

    # What the host does to a workload

    def submit(self, _, workload):
        key, status = workload.key, workload.status
        if getattr(workload, "time_limit", None) is not None:
            self.supervised = self.behind = True
        if key in self.phase:
            return
        if status is None or status.queue is None:
            self.enter(key, self.waiting)
        else:
            self.enter(key, self.reserved if getattr(status, "reserved", False) else self.running)
            if status.evicted:
                self.stop(key, "adopted")
            self.revised.discard(key)
            self.predecessor.pop(key, None)
            self.passed[key] = set(getattr(status, "checks", ()))

    def create(self, _, workload):
        assert workload.key not in self.phase, f"created twice: {workload.key}"
        self.submit(None, workload)

    def finish(self, _, key, now=None):
        self.forget(key)

    delete = finish

    def submit_many(self, _, workloads):
        for workload in workloads:
            self.submit(None, workload)

    def submit_columns(self, _, like, keys, kinds, priorities):
        self.submit_many(None, rows_of(like, keys, kinds, priorities))

    def finish_many(self, _, keys):
        for key in keys:
            self.forget(key)

    def evict(self, _, key, not_before=None):
        if key not in self.stopping and key not in self.crossed:
            self.stop(key, "evict was accepted")
        if not_before is not None:
            self.not_before[key] = not_before

    def release(self, _, key, now=None):
        if key not in self.crossed:
            self.move(key, self.stopping, self.waiting, "release was accepted")
            self.passed.pop(key, None)

    def eviction_failed(self, _, key):
        if key in self.resumes_as and key not in self.crossed:
            self.move(key, self.stopping, self.resumes_as[key], "eviction_failed was accepted")
            self.not_before.pop(key, None)
        else:
            self.take_its_word(key)

    def admission_failed(self, _, key):
        """Whether the earlier terms hold again depends on room."""
        if key not in self.crossed and (key not in self.revised or self.told_state(key) == "waiting"):
            source = self.reserved if key in self.reserved else self.running
            self.move(key, source, self.waiting, "admission_failed was accepted")
        old = self.predecessor.pop(key, None)
        if old is not None and old not in self.phase and old in self.host.scheduler:
            self.take_its_word(old)

    def report_check(self, _, key, check, state, now, **details):
        if state == "Ready":
            self.passed.setdefault(key, set()).add(check)

    # What the scheduler decides

    def give_quota(self, key, phase, now):
        self.move(key, self.waiting, phase, "given quota, but not waiting")
        assert self.not_before.pop(key, now) <= now, f"given quota too early: {key}"
        self.revised.discard(key)
        self.predecessor.pop(key, None)

    def start(self, admission, now):
        key = admission.key
        if admission.revised:
            assert key in self.running, f"revised, but not running: {key} is {self.state(key)} in the books"
            return self.revised.add(key)
        if key in self.reserved:
            self.move(key, self.reserved, self.running, "started")
        else:
            self.give_quota(key, self.running, now)
        if self.supervised and not self.reconfigured:
            rules = getattr(self.objects.get(("ClusterQueue", admission.queue)), "checks", ())
            needed = {rule.name for rule in rules if not rule.flavors}
            assert needed <= self.passed.get(key, set()), f"started before its checks were ready: {key}"

    def cycle(self, decisions, now, max_cycles=None):
        crossed = self.crossed
        if self.supervised:
            for key in decisions.unreserved:
                assert key not in self.running or key in crossed, f"unreserved while it runs: {key}"
                crossed[key] = None
            for admission in decisions.reserved:
                if admission.key not in crossed:
                    self.give_quota(admission.key, self.reserved, now)
        for admission in decisions.admitted:
            if admission.key not in crossed:
                self.start(admission, now)
        for eviction in sorted(decisions.preempted, key=BY_KEY):  # Their order is no promise.
            assert eviction.by in self.phase, f"preempted by nobody: {eviction}"
            assert eviction.by != eviction.key, f"preempted by itself: {eviction}"
            if eviction.key not in crossed:
                self.stop(eviction.key, "preempted, but not running")
        if decisions.evicted:
            self.note_evictions(decisions)
        for old, new in decisions.replaced.items():
            passed = self.passed.get(old, set())
            self.forget(old)
            self.predecessor[new], self.passed[old] = old, passed  # It comes back with its answers.
        while crossed:
            if (key := crossed.popitem()[0]) in self.phase:
                self.take_its_word(key)
        self.behind = self.reconfigured = False

    settle = cycle

    def fail_node(self, decisions, name):
        del self.objects["Node", name]
        self.note_evictions(decisions)

    def note_evictions(self, decisions, *arguments):
        for eviction in decisions.evicted:
            if eviction.key not in self.crossed:
                self.stop(eviction.key, "evicted, but not running")

    carry_out = note_evictions

    def fail_device(self, decisions, name, resource, index):
        node = self.objects["Node", name]
        broken = sorted({index, *node.out_of_service.get(resource, ())})
        self.objects["Node", name] = replace(node, out_of_service={resource: broken})
        self.note_evictions(decisions)
