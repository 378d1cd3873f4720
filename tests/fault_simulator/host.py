"""A Scheduler whose every call is logged, entered in the books, and repeated on a twin while there is one."""

import pickle
import tempfile
from pathlib import Path

from fault_simulator import audits
from fault_simulator.books import NEEDS, Books, rows_of
from shunter import Decisions, Scheduler, ShunterError

CHANGES = """
    apply remove submit update finish delete reclaim resize evict release eviction_failed admission_failed fail_node
    cycle settle report_check report_ready submit_many finish_many submit_columns fail_device carry_out
    report_checkpoint create
"""
QUESTIONS = """
    state workload admission explain keys pending running objects cohorts queue_status cohort_status next_deadline
    workload_status make_room __len__ __contains__
"""
ONE_BY_ONE = {"submit_many": "submit", "submit_columns": "submit", "finish_many": "finish"}  # as the twin does them
REFUSED = object()


def summary(decisions):
    return (
        [(each.key, each.queue, each.revised, each.at, each.pod_sets) for each in decisions.admitted],
        [(each.key, each.by, each.reason) for each in decisions.preempted + decisions.evicted],
        list(decisions.replaced.items()),
        [(each.key, each.queue, each.at, each.pod_sets) for each in getattr(decisions, "reserved", ())],
        {**getattr(decisions, "unreserved", {})},
        {**getattr(decisions, "deactivated", {})},
    )


def portable(decisions):
    """The summary in a form that every release agrees on."""
    admitted, evicted, replaced, reserved, *others = summary(decisions)
    admitted = [(*rest, [(each.count, each.flavors, each.domains) for each in held]) for *rest, held in admitted]
    return repr((admitted, sorted(evicted), replaced, [each[0] for each in reserved], others))


class Host:
    """Has the Scheduler's methods. One that the scheduler rightly refuses returns REFUSED.

    The twin is spared questions and refused calls, so it parts ways with the scheduler if either changes anything.
    """

    def __init__(self, config, digest=None):
        self.config, self.digest = config, digest
        self.scheduler, self.twin = Scheduler(config), None
        self.books = Books(self)
        self.log = []  # (method, arguments, keywords); making these calls on a new Host repeats the run
        self.n_calls = 0
        self.now = 0.0

    def __bool__(self):
        return True

    def audit(self, name, *arguments):
        """Run a function of audits.py, as one step of the log."""
        self.log.append(("audit", (name, *arguments), {}))
        log, self.log = self.log, []
        try:
            getattr(audits, name)(self, *arguments)
        finally:
            self.log = log

    def make_twin(self, how):
        self.log.append(("make_twin", (how,), {}))
        self.n_calls += 1 if how == "fork" else 2
        if how == "fork":
            self.twin = self.scheduler.fork()
        elif how == "snapshot":
            self.twin = Scheduler.restore(self.scheduler.snapshot())
        elif how == "pickle":
            self.twin = pickle.loads(pickle.dumps(self.scheduler))
        else:
            with tempfile.TemporaryDirectory() as folder:
                self.scheduler.save(Path(folder, "state"))
                self.twin = Scheduler.load(Path(folder, "state"))

    def drop_twin(self, restart=False):
        """With `restart`, it is the twin that carries on."""
        self.log.append(("drop_twin", (restart,), {}))
        if self.twin is not None:
            audits.twins_agree(self)
            self.scheduler, self.twin = self.twin if restart else self.scheduler, None

    def _refused(self, name, arguments, error):
        assert not self.books.must_accept(name, arguments[0]), f"{name} was refused: {error!r}"
        return REFUSED

    def _repeat(self, name, arguments, keywords, result):
        if name in ONE_BY_ONE:
            for each in rows_of(*arguments, **keywords) if name == "submit_columns" else arguments[0]:
                self.n_calls += 1
                getattr(self.twin, ONE_BY_ONE[name])(each)
            return
        self.n_calls += 1
        repeated = getattr(self.twin, name)(*arguments, **keywords)
        if type(result) is Decisions:
            keys = [each.key for each in repeated.admitted]
            assert getattr(result, "admitted_keys", keys) == keys, f"the twin admits others: {keys}"
            ours, theirs = (summary(result), result.changed), (summary(repeated), repeated.changed)
            assert ours == theirs, f"the twin decides otherwise: {theirs}, not {ours}"


def _change(name):
    method, enter_in_books = getattr(Scheduler, name, None), getattr(Books, name, None)

    def change(self, *arguments, **keywords):
        self.log.append((name, arguments, keywords))
        self.n_calls += 1
        books = self.books
        if books.behind and name in NEEDS:
            books.look_for_news(arguments[0])
        try:
            result = method(self.scheduler, *arguments, **keywords)
        except ShunterError as error:
            return self._refused(name, arguments, error)
        if self.twin is not None:
            self._repeat(name, arguments, keywords, result)
        books.behind = books.supervised
        if enter_in_books is not None:
            enter_in_books(books, result, *arguments, **keywords)
        if self.digest is not None and type(result) is Decisions:
            self.digest.update(portable(result).encode())
        return result

    return change


def _question(name):
    method = getattr(Scheduler, name, None)

    def question(self, *arguments):
        self.log.append((name, arguments, {}))
        self.n_calls += 1
        try:
            return method(self.scheduler, *arguments)
        except ShunterError as error:
            return self._refused(name, arguments, error)

    return question


for _name in CHANGES.split():
    setattr(Host, _name, _change(_name))
for _name in QUESTIONS.split():
    setattr(Host, _name, _question(_name))
