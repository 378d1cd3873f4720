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

_NO_EFFECT = """
    AdmissionFairSharing AssignQueueLabelsForPods CleanupProvisioningRequestsOnEviction CustomMetricLabels
    DeferRayServiceFinalizationForRedisCleanup FailureRecoveryPolicy
    FastQuotaReleaseInPodIntegration FinishOrphanedWorkloads KueueDRAIntegration KueueDRAIntegrationConsumableCapacity
    KueueDRAIntegrationExtendedResource KueueDRAIntegrationPartitionableDevices KueueDRARejectWorkloadsWhenDRADisabled
    LWSImmutableGroupSize LocalQueueDefaulting LocalQueueMetrics ManagedJobsNamespaceSelectorAlwaysRespected
    MetricForWorkloadCreationLatency MetricsForCohorts MultiKueue MultiKueueAdaptersForCustomJobs
    MultiKueueClusterProfile MultiKueueIncrementalDispatcherConfig MultiKueueIncrementalDispatcherRespectConfigOrder
    MultiKueueKubeConfigPathValidation MultiKueueManagerQuotaAutomation MultiKueueRemoteSpecSync
    PodIntegrationValidateGroupOwner RejectUpdatesToCQWithInvalidOnFlavors RemoveFinalizersWithStrictPatch
    ShortWorkloadNames ValidateRayAndSparkJobUpdates
    SkipAncestorCheckForDeletedWorkloads SkipReassignmentForPodOwnedWorkloads SparkApplicationIntegration
    TASAssignmentsEncodingByHostnamePrefix TASCacheNodeMatchResults TASCacheTopologyTree TASCachingRemainingResources
    TASReplaceNodeDueToNotReadyOverFixedTime TASReplaceNodeOnNodeTaints TASReplaceNodeOnPodTermination
    TASValidateWorkloadSliceSize TLSOptions UnadmittedWorkloadsExplicitStatus UnadmittedWorkloadsObservability
    VectorizedResourceRequests VisibilityOnDemand WorkloadIdentifierAnnotations WorkloadRequestUseMergePatch
    WorkloadValidateResourcesAreNonNegative WorkloadValidationForPodSetMetadata
"""
IDLE_GATES = frozenset(_NO_EFFECT.split())
"""Gates for Kueue's controllers, and for features that get their own warning where an object uses them."""
