"""What must be true of each workload, going by the calls and their results alone.

Host passes each call that succeeds to the method of the same name, if there is one: the result, then the arguments.
"""

from operator import attrgetter

from shunter import Workload

BY_KEY = attrgetter("key")


def name_of(thing):
    namespace = getattr(thing, "namespace", None)
    return f"{namespace}/{thing.name}" if namespace else thing.name


class Books:
    def __init__(self):
        self.waiting, self.running, self.stopping = {}, {}, {}  # sets of keys, but ordered, so that runs repeat
        self.phase = {}  # each key, to the one of those three that has it
        self.revised = set()  # running on other terms than it started on, which it may go back to
        self.predecessor = {}  # the slice that a running one replaced, which may come back
        self.not_before = {}
        self.objects = {}  # by kind and name

    def of_kind(self, kind):
        return {name: thing for (its_kind, name), thing in self.objects.items() if its_kind == kind}

    def enter(self, key, phase):
        self.phase[key] = phase
        phase[key] = None

    def move(self, key, source, target, event):
        assert key in source, f"{event}: {key} is {self.state(key)} in the books"
        del source[key]
        self.enter(key, target)

    def forget(self, key):
        assert key in self.phase, f"a workload ended twice: {key}"
        del self.phase.pop(key)[key]
        self.not_before.pop(key, None)

    def state(self, key):
        phases = {"waiting": self.waiting, "running": self.running, "stopping": self.stopping}
        return next((name for name, keys in phases.items() if key in keys), "gone")

    def must_accept(self, call, subject):
        """Whether refusing this call would be a fault."""
        match call:
            case "submit":
                return isinstance(subject, Workload) and subject.key not in self.phase and subject.status is None
            case "finish" | "delete" | "state" | "workload" | "admission":
                return subject in self.phase
            case "release" | "eviction_failed":
                return subject in self.stopping
            case "evict" | "admission_failed":
                return subject in self.running
        return call in ("cycle", "settle")

    def apply(self, _, thing):
        if isinstance(thing, Workload):
            self.submit(None, thing)
        else:
            self.objects[type(thing).__name__, name_of(thing)] = thing

    def remove(self, _, kind, name):
        if kind == "Workload":
            self.forget(name)
        else:
            del self.objects[kind, name]

    def submit(self, _, workload):
        key, status = workload.key, workload.status
        if key in self.phase:
            return
        if status is None or status.queue is None:
            self.enter(key, self.waiting)
        else:
            self.enter(key, self.stopping if status.evicted else self.running)
            self.revised.discard(key)
            self.predecessor.pop(key, None)

    def finish(self, _, key):
        self.forget(key)

    delete = finish

    def evict(self, _, key, not_before=None):
        if key not in self.stopping:
            self.move(key, self.running, self.stopping, "evict was accepted")
        if not_before is not None:
            self.not_before[key] = not_before

    def release(self, _, key):
        self.move(key, self.stopping, self.waiting, "release was accepted")

    def eviction_failed(self, _, key):
        self.move(key, self.stopping, self.running, "eviction_failed was accepted")
        self.not_before.pop(key, None)

    def undo_admission(self, key, scheduler):
        """Whether the earlier terms hold again depends on room, so here the books take the scheduler's word."""
        if key not in self.revised or scheduler.state(key) != "running":
            self.move(key, self.running, self.waiting, "admission_failed was accepted")
        old = self.predecessor.pop(key, None)
        if old is not None and old not in self.phase and old in scheduler:
            self.enter(old, self.stopping if scheduler.state(old) == "stopping" else self.running)
            self.revised.add(old)

    def cycle(self, decisions, now, max_cycles=None):
        for admission in decisions.admitted:
            key = admission.key
            if admission.revised:
                assert key in self.running, f"revised, but not running: {key} is {self.state(key)} in the books"
                self.revised.add(key)
            else:
                self.move(key, self.waiting, self.running, "started, but not waiting")
                assert self.not_before.pop(key, now) <= now, f"started too early: {key}"
                self.revised.discard(key)
                self.predecessor.pop(key, None)
        for eviction in sorted(decisions.preempted, key=BY_KEY):  # Their order is no promise.
            assert eviction.by in self.phase, f"preempted by nobody: {eviction}"
            assert eviction.by != eviction.key, f"preempted by itself: {eviction}"
            self.move(eviction.key, self.running, self.stopping, "preempted, but not running")
        if decisions.evicted:
            self.fail_node(decisions)
        for old, new in decisions.replaced.items():
            self.forget(old)
            self.predecessor[new] = old

    settle = cycle

    def fail_node(self, decisions, name=None):
        self.objects.pop(("Node", name), None)
        for eviction in decisions.evicted:
            self.move(eviction.key, self.running, self.stopping, "evicted, but not running")
