"""Run seeds until enough calls are made or one fails. A child process runs them, so a crash names its seed too."""

import argparse
import faulthandler
import hashlib
import itertools
import multiprocessing
import sys
import time
import traceback

from fault_simulator import scripts
from fault_simulator.runs import FaultError, run_seed
from fault_simulator.world import FEATURES

PROGRESS_SECONDS = 30
HUNG_SECONDS = 600  # on one seed; compiling the placement kernels under the sanitizers takes minutes
FAULTS_FOUND = 3


def parse_options():
    parser = argparse.ArgumentParser("python -m fault_simulator", description=__doc__)
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--calls", type=float, help="stop after this many calls of the Scheduler, such as 1e8")
    length.add_argument("--seconds", type=float, help="stop after this long")
    length.add_argument("--seeds", type=int, default=1, help="stop after this many seeds (default: 1)")
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--dense", action="store_true", help="short runs with many audits, as in the tests")
    parser.add_argument("--features", nargs="*", choices=FEATURES, default=list(FEATURES), help="use only these")
    parser.add_argument(
        "--digest", action="store_true", help="print a hash of each seed's decisions, to compare builds"
    )
    parser.add_argument("--careful", action="store_true", help="check the invariants after every move")
    parser.add_argument("--keep-going", action="store_true", help="report each kind of fault once, and carry on")
    return parser.parse_args()


def replay_command(options, seed):
    features = [] if options.features == list(FEATURES) else ["--features", *options.features]
    return " ".join([f"python -m fault_simulator --seed {seed}", *["--dense"] * options.dense, *features])


def report(fault, command):
    traceback.print_exception(fault.__cause__, limit=-2, file=sys.stdout)
    print(f"Replay it with: {command}", flush=True)
    if shrunk := scripts.shrink(fault.host.config, fault.host.log):
        print(scripts.script_of(*shrunk), end="\n\n", flush=True)


def run(options, current_seed):
    faulthandler.enable()
    started = last_shown = time.monotonic()
    n_calls, faults = 0, {}
    for n_seeds, seed in enumerate(itertools.count(options.seed), 1):
        current_seed.value = seed
        digest = hashlib.sha256() if options.digest else None
        try:
            n_calls += run_seed(seed, options.dense, options.features, digest, options.careful)
            outcome = ""
        except FaultError as fault:
            outcome = scripts.kind_of(fault.__cause__)
            if outcome not in faults and digest is None:
                report(fault, replay_command(options, seed))
            faults.setdefault(outcome, []).append(seed)
        if digest is not None:
            print(seed, digest.hexdigest()[:16], outcome, flush=True)
        seconds = time.monotonic() - started
        progress = max(n_calls / options.calls if options.calls else 0, seconds / (options.seconds or float("inf")))
        done = progress >= 1 if options.calls or options.seconds else n_seeds >= options.seeds
        done = done or bool(faults and not (options.keep_going or options.digest))
        if done or time.monotonic() - last_shown > PROGRESS_SECONDS:
            last_shown = time.monotonic()
            pace = f"{n_calls:,} calls in {seconds:.0f} s, {n_calls / time.process_time():,.0f} a second of CPU"
            print(f"seeds {options.seed} to {seed}: {pace}, {len(faults)} kinds of fault", file=sys.stderr, flush=True)
        if done:
            for kind, seeds in faults.items():
                print(f"{len(seeds)} seeds, such as {seeds[:5]}: {kind}", file=sys.stderr)
            sys.exit(FAULTS_FOUND if faults else 0)


def main():
    options = parse_options()
    processes = multiprocessing.get_context("fork")
    seed = processes.RawValue("q", options.seed)
    child = processes.Process(target=run, args=(options, seed), daemon=True)
    child.start()
    last_seed, stuck_seconds = None, 0
    while child.is_alive() and stuck_seconds < HUNG_SECONDS:
        child.join(1)
        last_seed, stuck_seconds = seed.value, stuck_seconds + 1 if seed.value == last_seed else 0
    if child.exitcode not in (0, FAULTS_FOUND):
        ending = "hangs" if child.is_alive() else f"ended with status {child.exitcode}"
        print(f"Seed {seed.value} {ending}. Replay it with: {replay_command(options, seed.value)}")
        print("With --careful added, an invariant will often fail first, which gives a script.")
    return int(child.exitcode != 0)


if __name__ == "__main__":
    sys.exit(main())
