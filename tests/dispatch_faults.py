"""A seeded world that delays, duplicates and reorders reports while clusters vanish, return and are relisted.

`World.call` audits every action against its own record of the copies, which it builds from the actions alone.
"""

import math
import random
from collections import deque

from shunter import Dispatcher

KINDS = ["retry", "delete", "start", "create", "preempt"]


class CoinWorker:
    """A cluster that admits, evicts and finishes its copies at random."""

    def __init__(self, rng):
        self.rng, self.states = rng, {}

    def perform(self, kind, key, attempt):
        if kind == "create":
            self.states[key, attempt] = "queued"
        elif kind == "delete":
            del self.states[key, attempt]
        elif kind == "start" and self.states[key, attempt] == "admitted":  # An evicted copy never runs again.
            self.states[key, attempt] = "running"

    def work(self, now, calm):
        for copy, state in self.states.items():
            if state in ("admitted", "running") and not calm and self.rng.random() < 0.1:
                self.states[copy] = "evicted"
            elif state in ("queued", "running") and (calm or self.rng.random() < 0.3):
                self.states[copy] = "admitted" if state == "queued" else "finished"
            else:
                continue
            yield self.states[copy], *copy

    def is_empty(self):
        return not self.states


class World:
    def __init__(self, seed, names, make_worker):
        self.rng = rng = random.Random(seed)
        self.names, self.listed, self.lost_timeout = names, list(names), rng.choice([15, 60, math.inf])
        self.options = (rng.choice(["all-at-once", "incremental"]), rng.randint(1, 2), 20, self.lost_timeout, 7)
        self.dispatcher = Dispatcher(names, *self.options)
        self.workers = {name: make_worker(rng) for name in names}
        self.channels = {name: deque() for name in names}
        self.now, self.inactive_since, self.reports, self.log = 0, {}, [], []
        self.created, self.deleted, self.admissions, self.started = set(), set(), set(), set()
        self.winners, self.open_keys, self.finished = {}, set(), set()

    def run(self, n_steps):
        for step in range(n_steps):
            self.disturb(step)
            self.advance(calm=False)
        self.relist(list(self.names))
        for name in self.names:
            self.set_active(name, True)
        for _ in range(500):
            self.advance(calm=True)
            if not (self.open_keys or self.reports or any(self.channels.values())):
                break
        assert not self.open_keys, "every key that wasn't withdrawn finishes"
        assert self.created == self.deleted, "every copy is deleted"
        assert all(worker.is_empty() for worker in self.workers.values())
        assert (len(self.dispatcher), self.dispatcher.next_deadline()) == (0, None)
        twin = Dispatcher(self.names, *self.options)
        for method, arguments, options, actions in self.log:
            assert getattr(twin, method)(*arguments, **options) == actions, "equal calls give equal actions"

    def disturb(self, step):
        rng, key = self.rng, f"job-{self.rng.randrange(12)}"
        if step % 2 == 0:
            self.open_keys.add(key)
            self.call("submit", key, clusters=rng.choice([None, None, rng.sample(self.names, 2)]))
        elif rng.random() < 0.1:
            self.open_keys.discard(key)
            self.call("withdraw", key)
        elif key in self.dispatcher:
            self.meddle(key, self.dispatcher.status(key))
        if rng.random() < 0.25:
            self.set_active(rng.choice(self.names), rng.random() < 0.6)
        if rng.random() < 0.06:
            self.relist(rng.sample(self.names, rng.randint(0, len(self.names))))

    def meddle(self, key, status):
        rng = self.rng
        if rng.random() < 0.2:
            self.call("update", key, clusters=rng.choice([None, rng.sample(self.names, 2)]))
        elif status.winner and rng.random() < 0.3:
            self.call("evict", key)
        else:
            for name in rng.choices(self.names, k=4):
                self.call("blocked", key, name, status.attempt, can_preempt=rng.random() < 0.6)

    def set_active(self, name, active):
        if active:
            self.inactive_since.pop(name, None)
        else:
            self.inactive_since.setdefault(name, self.now)
        self.call("set_active", name, active)

    def relist(self, names):
        self.listed = names
        self.call("set_clusters", names)

    def advance(self, calm):
        rng = self.rng
        self.now += rng.randint(0, 8)
        if calm or rng.random() < 0.7:
            self.call("tick")
        for name, worker in self.workers.items():
            while self.channels[name] and name not in self.inactive_since and (calm or rng.random() < 0.8):
                kind, key, _, attempt = self.channels[name].popleft()
                worker.perform(kind, key, attempt)
            self.reports += [(report, key, name, attempt) for report, key, attempt in worker.work(self.now, calm)]
        reports, self.reports = rng.sample(self.reports, len(self.reports)), []
        for report in reports:
            fate = "once" if calm else rng.choice(["once", "once", "later", "twice"])
            if fate != "once":
                self.reports.append(report)
            if fate != "later":
                self.call(*report)

    def call(self, method, *arguments, **options):
        actions = getattr(self.dispatcher, method)(*arguments, self.now, **options)
        if self.rng.random() < 0.3:  # The twin is never restored.
            self.dispatcher = Dispatcher.restore(self.dispatcher.snapshot())
        self.log.append((method, (*arguments, self.now), options, actions))
        self.dispatcher.check_invariants()
        assert actions == sorted(actions, key=lambda action: KINDS.index(action.kind))
        if method == "admitted":
            self.admissions.add(arguments)
        ended = {key: copy for key, copy in self.winners.items() if self.ends(copy, method, arguments, options)}
        for key in ended:
            del self.winners[key]
            if method == "finished":
                self.open_keys.remove(key)
                self.finished.add(key)
        retried = {action[1:] for action in actions if action.kind == "retry"}
        assert method in ("finished", "withdraw") or retried >= set(ended.values()), "no end of a winner is lost"
        for action in actions:
            self.audit(action)
        for key, (_, cluster, _) in self.winners.items():
            assert self.dispatcher.status(key).winner == cluster

    def ends(self, winner, method, arguments, options):
        key, cluster, _ = winner
        return (
            (method in ("evicted", "finished") and arguments == winner)
            or (method in ("withdraw", "evict") and arguments == (key,))
            or (method == "update" and arguments == (key,) and cluster not in (options["clusters"] or self.names))
            or cluster not in self.listed
            or (method == "tick" and self.inactive_since.get(cluster, math.inf) + self.lost_timeout <= self.now)
        )

    def audit(self, action):
        kind, key, cluster, attempt = action
        copy = (key, cluster, attempt)
        if kind == "retry":
            assert key not in self.winners, "a winner is dropped only for cause"
            return
        assert cluster not in self.inactive_since, "only a retry names an inactive cluster"
        if kind == "create":
            assert cluster in self.listed and copy not in self.created
            self.created.add(copy)
        elif kind == "delete":
            assert copy in self.created and copy not in self.deleted
            assert self.winners.get(key) != copy, "a winner is dropped only for cause"
            self.deleted.add(copy)
        elif kind == "preempt":
            assert copy in self.created and copy not in self.deleted and key not in self.winners
        else:
            assert copy in self.admissions and copy not in self.deleted
            assert attempt not in self.started and key not in self.winners
            self.started.add(attempt)
            self.winners[key] = copy
        self.channels[cluster].append(action)
