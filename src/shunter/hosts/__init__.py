"""Ready-made hosts around the scheduler: a runner for one machine, one for Ray, and Prometheus metrics."""
