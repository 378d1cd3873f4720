# The scheduler's configuration as the kernels read it.

cdef struct Rules:
    bint final_share_rule       # LessThanOrEqualToFinalShare is a strategy, and then the first
    bint initial_share_rule     # LessThanInitialShare is one
    bint reclaim_within_nominal
    bint non_borrowing_first
    bint partial_admission
    bint ignore_undeclared
    bint slices                 # a workload may replace another
    bint slices_keep_nodes
    bint controllers            # what Kueue's controllers do unasked
    # Improvements on Kueue.
    bint stable_fair_preemption
    bint hold_for_preemptor
    bint placeable_flavor
    bint fair_refill
    bint start_as_claimed
    bint count_pods
    bint limit_rematches
    bint wake_on_delete
    bint wake_on_free_nodes
    bint park_slices_alone
    bint no_overcommit
    bint end_flavor_search
    bint evict_on_retry
    bint wake_what_fits
    bint evict_for_nodes
    bint reclaim_by_domain
    bint await_stopping
    bint fit_sets_together
    bint match_flavor_labels
    bint repair_many_nodes


cdef struct ReadinessRules:
    # PodsReady. Without it the timeouts are infinite.
    double timeout
    double recovery_timeout
    double backoff_base
    double backoff_max
    double backoff_limit
    bint block
    bint order_by_eviction
