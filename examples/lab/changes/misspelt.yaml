# Vision gets more quota, with two typing errors.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: vision}
spec:
  cohortName: lab
  namespaceSelector: {}
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors:
        - name: a1000
          resources: [{name: nvidia.com/gpu, nominalQuota: 12, borrowLimit: 4}]
