"""`simulate --calibrate` and `--find`, and the check of every simulation against the waits that its log recorded."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from shunter.cli.trace_options import Text, check_output, option
from shunter.errors import InvalidInputError

if TYPE_CHECKING:
    from shunter.sim import Result, Trace

Stages = Callable[[str], Callable[[int, int], None] | None]
"""Begins a stage of the progress bar."""

_ABOUT_TEAMS = {"cluster", "shares", "quotas", "queue_map", "preemption", "fair_sharing", "policy"}


@dataclass(frozen=True)
class StudyOptions:
    calibrate: Annotated[
        bool, typer.Option("--calibrate", help="Infer the real site's capacity, limits and strategy from the log.")
    ] = False
    find: Annotated[
        Text, option("capacity|quotas", "Search for the least that meets --p95-under, or for the fairest split.")
    ] = None
    manifests: Annotated[Path | None, option("FILE", "A new file for the queues that --find chooses.")] = None

    def check(self, goal: float | None) -> None:
        if self.find not in (None, "capacity", "quotas"):
            raise InvalidInputError(f"--find: {self.find!r} is neither capacity nor quotas")
        if self.find == "capacity" and not goal:
            raise InvalidInputError("--find capacity needs a target above zero, as in --p95-under 1h")
        if self.manifests and not self.find:
            raise InvalidInputError("--manifests writes what --find chooses; without a search, use init-cluster")
        if self.manifests and self.manifests.exists():
            raise InvalidInputError(
                f"--manifests: {self.manifests} exists, and may have your edits; choose another name"
            )
        check_output("--manifests", self.manifests)


@dataclass
class Study:
    """What is learned before and after the runs. It adds to their `settings`, and may adjust their `variants`."""

    trace: "Trace"
    settings: dict[str, Any]
    variants: Mapping[str, dict[str, Any]]
    figures: dict[str, Any] = field(default_factory=dict)  # for --json
    lines: list[str] = field(default_factory=list)
    warning: str | None = None

    def __post_init__(self) -> None:
        self._baseline: Result | None = None
        self._as_it_was: dict[str, Any] | None = None  # the settings, if a search has changed them

    def prepare(self, options: StudyOptions, goal: float | None, stages: Stages, **workers: Any) -> None:
        if options.manifests and not all(isinstance(file, str) for file in self.settings.get("cluster", ())):
            raise InvalidInputError(
                "--manifests edits the files of --cluster; save the live cluster's queues first, "
                "with kubectl get clusterqueues,cohorts,localqueues,resourceflavors -A -o yaml"
            )
        if options.calibrate:
            self._calibrate(options.find == "quotas", progress=stages("Calibrating"), **workers)
        if options.find:
            from shunter.sim.search import find

            answer = find(options.find, self.trace, self.settings, goal, progress=stages("Searching"), **workers)
            self._as_it_was, self.settings = self.settings, self.settings | answer.settings
            self.figures["found"] = answer.summary | {"manifests": answer.manifests}
            self.lines += answer.lines
            if options.manifests and answer.manifests:
                options.manifests.write_text(answer.manifests, encoding="utf-8")
            self.lines.append(f"Manifests: {options.manifests or 'add --manifests FILE to write them'}.")

    def _calibrate(self, keep_teams: bool, **running: Any) -> None:
        from shunter.sim.calibration import calibrate

        keep_teams |= any(_ABOUT_TEAMS & changes.keys() for changes in self.variants.values())
        calibration = calibrate(self.trace, self.settings, keep_teams=keep_teams, **running)
        for changes in self.variants.values():
            if "capacity" not in self.settings and changes.keys() & {"cluster", "nodes"}:
                changes.setdefault("capacity", {})  # Its files have their own.
        self.settings = self.settings | calibration.settings
        self.figures["calibration"], self._baseline = calibration.summary(), calibration.result
        self.lines += calibration.lines()

    def judge(self, baseline: object) -> None:
        """Compare the baseline's outcome with the log. Where it isn't among the runs, pass None, and it is run here."""
        from shunter import sim
        from shunter.sim.fidelity import TRUSTED_FACTOR, fidelity_of, has_recorded_waits

        if not has_recorded_waits(self.trace):
            return
        if self._baseline is not None:
            baseline = self._baseline
        elif baseline is None or self._as_it_was is not None:
            settings = dict(self.settings if self._as_it_was is None else self._as_it_was)
            settings["forecast"] = False
            try:
                baseline = sim.simulate(self.trace, **settings)
            except (sim.EvictionLoopError, InvalidInputError):
                return  # Only the variants had to be possible.
        if not (isinstance(baseline, sim.Result) and (fidelity := fidelity_of(baseline))):
            return
        self.figures["fidelity"] = fidelity.summary()
        self.lines.insert(0, f"The baseline against the log: {fidelity.in_words()}.")
        if fidelity.factor > TRUSTED_FACTOR:
            advice = "use it to rank variants only" if "calibration" in self.figures else "try --calibrate"
            self.warning = (
                f"the baseline's waits are off from the recorded ones by more than a factor of {TRUSTED_FACTOR} "
                f"({fidelity.in_words()}). Don't size a cluster by it; {advice}."
            )
