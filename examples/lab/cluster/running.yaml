# What runs now, as `kubectl get workloads -A -o yaml` would list it.
apiVersion: v1
kind: List
items:
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: Workload
    metadata: {name: pretrain, namespace: speech, creationTimestamp: "2026-03-02T08:00:00Z"}
    spec:
      queueName: gpus
      priority: 100
      podSets:
        - name: main
          count: 6
          template:
            spec:
              containers: [{name: main, resources: {limits: {nvidia.com/gpu: 1}}}]
    status:
      conditions: [{type: QuotaReserved, status: "True", lastTransitionTime: "2026-03-02T08:00:01Z"}]
      admission:
        clusterQueue: speech
        podSetAssignments:
          - {name: main, count: 6, flavors: {nvidia.com/gpu: a100}, resourceUsage: {nvidia.com/gpu: 6}}
  - apiVersion: kueue.x-k8s.io/v1beta2
    kind: Workload
    metadata: {name: segment, namespace: vision, creationTimestamp: "2026-03-02T09:00:00Z"}
    spec:
      queueName: gpus
      priority: 0
      podSets:
        - name: main
          count: 8
          template:
            spec:
              containers: [{name: main, resources: {limits: {nvidia.com/gpu: 1}}}]
    status:
      conditions: [{type: QuotaReserved, status: "True", lastTransitionTime: "2026-03-02T09:00:01Z"}]
      admission:
        clusterQueue: vision
        podSetAssignments:
          - {name: main, count: 8, flavors: {nvidia.com/gpu: a100}, resourceUsage: {nvidia.com/gpu: 8}}
