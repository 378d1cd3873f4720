"""SparkApplications, which describe their pods in terms of their own."""

import re

from shunter.kube.jobs.roles import Role, count_in
from shunter.kube.values import count, word
from shunter.model.fields import Fields
from shunter.model.quantity import Amount, parse_quantity

_SAME_IN_A_POD = ("affinity", "initContainers", "nodeSelector", "priorityClassName", "tolerations")


def roles(job: Fields) -> list[Role]:
    driver, executor = job.child("spec").child("driver"), job.child("spec").child("executor")
    return [
        Role("driver", _template(driver), 1),
        Role("executor", _template(executor), count_in(executor, "instances", 0)),
    ]


def _template(part: Fields) -> Fields:
    """Kueue charges less than Spark asks for: neither `cores`, nor `memoryOverhead`, nor the spec of a `template`."""
    requests = {"cpu": part.get("coreRequest", parse_quantity), "memory": part.get("memory", _java_bytes)}
    limits = {"cpu": part.get("coreLimit", parse_quantity), "memory": part.get("memoryLimit", _java_bytes)}
    if gpu := part.child("gpu").get("name", word):
        limits[gpu] = part.child("gpu").get("quantity", count) or None
    resources = {
        name: {resource: amount for resource, amount in amounts.items() if amount is not None}
        for name, amounts in (("requests", requests), ("limits", limits))
    }
    spec = {field: part.raw[field] for field in _SAME_IN_A_POD if field in part}
    spec["containers"] = [{"resources": resources}, *(sidecar.raw for sidecar in part.children("sidecars"))]
    annotations = {**part.child("template").child("metadata").child("annotations").raw, **part.child("annotations").raw}
    return Fields({"metadata": {"annotations": annotations}, "spec": spec}, part.path, part.notes)


def _java_bytes(value: object) -> Amount:
    """To Java, 512m is mebibytes."""
    java = re.fullmatch(r"([0-9.]+)([kmgtp])b?", value, re.IGNORECASE) if isinstance(value, str) else None
    return parse_quantity(f"{java[1]}{java[2].upper()}i" if java else value)
