"""A plan together with what is held against it, in each format."""

from dataclasses import dataclass

from shunter.cli.console import print_json
from shunter.cli.markdown import MarkdownPage
from shunter.cli.page import Page
from shunter.cli.plan_text import print_plan
from shunter.model.wording import counted
from shunter.plan.as_json import plan_json
from shunter.plan.dry_run import DryRun
from shunter.plan.gate import Objection

_TITLES = {
    "refused": "The API server would refuse",
    "idle-queue": "Would be unable to admit",
    "not-judged": "Could not be judged",
}


@dataclass
class Review:
    run: DryRun
    interrupted: dict[str, int]  # by workload: its pods on the nodes that go away
    objections: list[Objection] | None  # None without --strict
    checked: bool

    @property
    def fails(self) -> bool:
        return self.checked and bool(self.run.is_harmful or self.interrupted or self.objections)

    def print(self, format: str, limit: int | None) -> None:
        if format == "json":
            extra: dict[str, object] = {"interrupted": self.interrupted} if self.interrupted else {}
            if self.objections is not None:
                extra["objections"] = [objection._asdict() for objection in self.objections]
            print_json(plan_json(self.run) | extra)
        elif format == "markdown":
            self._write(page := MarkdownPage(limit))
            if warnings := self.run.cluster.warnings:
                page.heading(f"Warnings ({len(warnings):,})")
                for warning in page.some(warnings):
                    page.line(warning)
            verdict = ": failed" if self.fails else ": passed" if self.checked else ""
            print(page.comment(f"shunter plan{verdict}"), end="")
        else:
            self._write(Page(limit))

    def _write(self, page: Page) -> None:
        for verdict, title in _TITLES.items():
            if found := [objection for objection in self.objections or () if objection.verdict == verdict]:
                page.heading(f"{title} ({len(found):,})", "red")
                for _, subject, problem, where in page.some(found):
                    page.line(f"{subject}{f' ({where})' if where else ''}: {problem}")
        if self.interrupted:
            page.heading(f"Would lose running pods ({len(self.interrupted):,})", "red")
            for key, pods in page.some(self.interrupted.items()):
                page.line(f"{key}: {counted(pods, 'pod')}")
        print_plan(page, self.run)


def print_failure(error: Exception) -> None:
    """The comment for a change that got no plan at all."""
    page = MarkdownPage(None)
    page.line(str(error))
    print(page.comment("shunter plan: error"), end="")
