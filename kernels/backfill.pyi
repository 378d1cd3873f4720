# Used by other kernels only; see backfill.pxd.
