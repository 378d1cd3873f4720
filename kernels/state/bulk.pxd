from shunter._kernels.state.intake cimport Intake


cdef int submit_all(Intake intake, list workloads, object adopt) except -1
cdef int finish_all(Intake intake, list keys, bint only_check) except -1
