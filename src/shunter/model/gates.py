"""Kueue's feature gates, by what shunter does about them."""

FEATURE_GATES = {
    "DisableWaitForPodsReady": False,
    "ElasticJobsViaWorkloadSlices": True,
    "ElasticJobsViaWorkloadSlicesWithTAS": False,
    "FairSharingPreemptWithinNominal": True,
    "FairSharingPrioritizeNonBorrowing": True,
    "PartialAdmission": True,
    "TASBalancedPlacement": False,
    "TASProfileMixed": True,
}
"""Gates that can be set either way, with their defaults."""

_ALWAYS_ON = """
    AdmissionGatedBy FlavorFungibility FlavorFungibilityPreserveScanProgress HierarchicalCohorts LendingLimit
    MultiplePreemptions PrioritySortingWithinCohort QuotaCheckStrategy ReclaimablePods
    RecomputeAssignmentUponPreemptionTargetsOverlap SchedulingEquivalenceHashing TASFailedNodeReplacement
    TASFailedNodeReplacementFailFast TASHandleOverlappingFlavors TASMultiLayerTopology
    TASRecomputeAssignmentWithinSchedulingCycle TopologyAwareScheduling ConfigurableResourceTransformations
    WorkloadPriorityClassDefaulting
"""
_ALWAYS_OFF = """
    ConcurrentAdmission MultiKueueOrchestratedPreemption PrioritizePreemptorWorkloads PriorityBoost
    SchedulerLibraryIntegration TASProfileLeastFreeCapacity TASProfileMostFreeCapacity TASRespectNodeAffinityPreferred
"""
FIXED_GATES = dict.fromkeys(_ALWAYS_ON.split(), True) | dict.fromkeys(_ALWAYS_OFF.split(), False)
"""Gates that change decisions, with the one value that shunter implements."""

_FOR_READERS = """
    AdmissionFairSharing KueueDRAIntegration KueueDRAIntegrationExtendedResource KueueDRARejectWorkloadsWhenDRADisabled
    TASReplaceNodeOnNodeTaints
"""
_NO_EFFECT = """
    AssignQueueLabelsForPods CleanupProvisioningRequestsOnEviction CustomMetricLabels
    DeferRayServiceFinalizationForRedisCleanup FailureRecoveryPolicy FastQuotaReleaseInPodIntegration
    FinishOrphanedWorkloads KueueDRAIntegrationConsumableCapacity KueueDRAIntegrationPartitionableDevices
    LWSImmutableGroupSize LocalQueueDefaulting LocalQueueMetrics ManagedJobsNamespaceSelectorAlwaysRespected
    MetricForWorkloadCreationLatency MetricsForCohorts MultiKueue MultiKueueAdaptersForCustomJobs
    MultiKueueClusterProfile MultiKueueIncrementalDispatcherConfig MultiKueueIncrementalDispatcherRespectConfigOrder
    MultiKueueKubeConfigPathValidation MultiKueueManagerQuotaAutomation MultiKueueRemoteSpecSync
    PodIntegrationValidateGroupOwner RejectUpdatesToCQWithInvalidOnFlavors RemoveFinalizersWithStrictPatch
    ShortWorkloadNames SkipAncestorCheckForDeletedWorkloads SkipReassignmentForPodOwnedWorkloads
    SparkApplicationIntegration TASAssignmentsEncodingByHostnamePrefix TASCacheNodeMatchResults TASCacheTopologyTree
    TASCachingRemainingResources TASReplaceNodeDueToNotReadyOverFixedTime TASReplaceNodeOnPodTermination
    TASValidateWorkloadSliceSize TLSOptions UnadmittedWorkloadsExplicitStatus UnadmittedWorkloadsObservability
    ValidateRayAndSparkJobUpdates VectorizedResourceRequests VisibilityOnDemand WorkloadIdentifierAnnotations
    WorkloadRequestUseMergePatch WorkloadValidateResourcesAreNonNegative WorkloadValidationForPodSetMetadata
"""
IDLE_GATES = frozenset((_FOR_READERS + _NO_EFFECT).split())
"""Gates that a Config doesn't keep. Some act while a Configuration or a cluster's files are read. The rest are for
Kueue's controllers, or for features that get their own warning where an object uses them."""
