# Used by other kernels only; see classical_victims.pyx.
