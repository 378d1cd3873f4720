"""A seeded driver that makes every kind of call on a Scheduler, and checks the answers against books of its own.

PYTHONPATH=tests python -m fault_simulator --seconds 60

world.py    the settings and model objects of one seed; a new setting goes here
moves.py    what a host might do next; a new call goes here, and in host.py
host.py     makes each call, on a twin too, and logs it
books.py    what must be true of each workload, going by the calls and their results alone
limits.py   quota and nodes, added up from the admissions
audits.py   the checks that cost too much to follow every call
runs.py     one seed, from start to end
scripts.py  cuts a failed run down to a short script
"""

from fault_simulator.host import Host

__all__ = ["Host"]
