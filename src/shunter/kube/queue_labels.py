"""Queue labels that have no effect, or none that shunter can follow."""

from shunter.kube.inventory import Entry
from shunter.kube.values import QUEUE_LABEL
from shunter.model.wording import show

_MAX_DEPTH = 12
_NEVER_A_TEMPLATE = frozenset(("managedFields", "matchLabels", "selector", "status"))


def find_queue_label(value: object, path: str = "", depth: int = 0) -> str | None:
    """The path of the first mapping in a manifest that has the label."""
    if isinstance(value, dict):
        if QUEUE_LABEL in value:
            return path.removeprefix(".")
        inner = [(f".{key}", item) for key, item in value.items() if key not in _NEVER_A_TEMPLATE]
    else:
        inner = [(f"[{index}]", item) for index, item in enumerate(value)] if isinstance(value, list) else []
    for step, item in inner if depth < _MAX_DEPTH else ():
        if isinstance(item, dict | list) and (found := find_queue_label(item, path + step, depth + 1)):
            return found
    return None


def label_mistakes(job: Entry) -> list[str]:
    """Near misses, in a job that has no queue."""
    mistakes = []
    if (path := find_queue_label(job.raw)) not in (None, "metadata.labels"):
        place = "an annotation" if path == "metadata.annotations" else f"on its pod template ({path})"
        mistakes.append(f"{QUEUE_LABEL} is {place}")
    for name in map(str, job.metadata.child("labels").raw):
        if name != QUEUE_LABEL and "kueue" in name.lower() and "queue" in name.lower().replace("kueue", ""):
            mistakes.append(f"its label is spelt {show(name)}")
    return [f"is not managed by Kueue: {mistake}, but the job needs the label {QUEUE_LABEL}" for mistake in mistakes]
