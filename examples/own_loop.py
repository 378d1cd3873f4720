"""A hand-written host in virtual time: it starts what is admitted, stops victims, and survives a restart."""

import heapq

import shunter

STOP_SECONDS = 30
JOBS = {  # key: (arrival, queue, GPUs, seconds)
    "sweep-1": (0, "vision", 32, 600),
    "sweep-2": (0, "vision", 32, 600),
    "pretrain": (100, "speech", 32, 300),
}

scheduler = shunter.Scheduler({"improvements": "all"})
for team in ("vision", "speech"):
    reclaiming = shunter.Preemption(reclaim="Any")
    scheduler.apply(shunter.ClusterQueue(team, {"gpu": 32}, cohort="lab", preemption=reclaiming))

events = sorted([*((job[0], "arrives", key) for key, job in JOBS.items()), (110, "restarts", "the host")])
while events:
    now, event, key = heapq.heappop(events)
    print(f"{now:>5} s  {key} {event}")
    if event == "arrives":
        _, queue, gpus, _ = JOBS[key]
        scheduler.submit(shunter.Workload(key, queue, {"gpu": gpus}, created=now))
    elif event == "finishes":
        scheduler.finish(key)
    elif event == "has stopped":
        scheduler.release(key)
    else:
        scheduler = shunter.Scheduler.restore(scheduler.snapshot())

    decisions = scheduler.settle(now)
    for admission in decisions.admitted:
        print(f"         start {admission.key}")
        heapq.heappush(events, (now + JOBS[admission.key][3], "finishes", admission.key))
    for victim in decisions.preempted:
        print(f"         stop {victim.key} for {victim.by}")
        events = sorted(event for event in events if event[2] != victim.key)
        heapq.heappush(events, (now + STOP_SECONDS, "has stopped", victim.key))

assert len(scheduler) == 0
