"""Draw docs/scale.png: each scenario's cost against its size. usage: python bench/plot_scale.py"""

from pathlib import Path

from matplotlib.figure import Figure
from scenarios import SCENARIOS
from test_scale import cost_per_workload_and_attempt

SCALES = [1, 3, 10]

if __name__ == "__main__":
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    panels = figure.subplots(1, 2)
    for name in SCENARIOS:
        costs = [min(cost_per_workload_and_attempt(name, scale) for _ in range(3 // scale or 1)) for scale in SCALES]
        for panel, seconds in zip(panels, zip(*costs, strict=True), strict=True):
            panel.loglog(SCALES, [each * 1e6 for each in seconds], marker="o", label=name)
    for panel, unit in zip(panels, ("workload", "head tried"), strict=True):
        panel.set(xlabel="size, in multiples of the scenario", ylabel=f"µs for each {unit}")
        panel.set_xticks(SCALES, map(str, SCALES))
        panel.set_xticks([], minor=True)
        panel.grid(alpha=0.3, which="both")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right upper", frameon=False)
    figure.savefig(Path(__file__).resolve().parents[1] / "docs/scale.png", dpi=90)
