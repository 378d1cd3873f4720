# Used by other kernels only; see fair_victims.pyx.
