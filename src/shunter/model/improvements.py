"""The departures from Kueue that a configuration can ask for; docs/improvements.md describes them."""

IMPROVEMENTS = (
    "stable-fair-preemption",
    "hold-for-preemptor",
    "placeable-flavor",
    "fair-refill",
    "wake-on-delete",
    "wake-on-free-nodes",
    "park-slices-alone",
    "start-as-claimed",
    "count-pods",
    "no-overcommit",
    "end-flavor-search",
    "limit-rematches",
)
