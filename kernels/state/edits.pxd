from shunter._kernels.state.store cimport Store
from shunter._kernels.state.workloads cimport Slot


cpdef int update(Store store, Slot slot, object workload, object reclaimed) except -1
cdef int check_update(Slot slot, object workload) except -1
