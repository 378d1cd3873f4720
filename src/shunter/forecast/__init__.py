"""When waiting workloads will start. `Scheduler.forecast` is the way in; see docs/forecast.md."""
