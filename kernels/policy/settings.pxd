# A Policy as the kernels take it. shunter/_core/policy.py has the values. Times are in seconds.

cdef struct Settings:
    # Order.
    double half_life       # of usage; 0 if none is remembered
    double present_weight  # of what a team holds now, beside its average
    bint short_first
    double job_weight      # of a workload's expected run time, beside its team's usage
    double job_fading      # the half-life of that weight, while the team has something waiting without a break
    # Run times.
    double first_guess     # for a workload with no limit, before any has finished
    double forgetting      # the part of a team's past run times that each new one displaces
    double prior_weight    # of the broader guess, in finished workloads
    # Reservations.
    double patience        # infinite if there are none
    double wide            # the share of its tree beyond which room for a workload takes long to make
    double least_patience  # for a wide workload that is expected to end at once
    double patience_per_second  # more, for each second that it is expected to run
    double pause           # after a queue's oldest workload starts, before its next may be overdue,
    double wide_pause      # and the same if that is wide
    double review_every
    double rival_wait      # after which a queue counts among those that the tree is shared between
    double grace           # for which a reservation that isn't wide, and has no known start, lets brief workloads by
    double brief
    double margin          # a guess is multiplied by this for backfilling,
    double outliving       # and a workload is expected to reach this multiple of its age
    # Victims.
    double min_runtime
    bint spare_work
