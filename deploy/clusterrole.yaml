# All that `shunter --live` reads. Bind it with
#   kubectl create clusterrolebinding shunter --clusterrole shunter-reader --user NAME
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: shunter-reader
rules:
  - apiGroups: [kueue.x-k8s.io]
    resources:
      - admissionchecks
      - clusterqueues
      - cohorts
      - localqueues
      - resourceflavors
      - topologies
      - workloadpriorityclasses
      - workloads
    verbs: [list, watch]

  # Kueue's Configuration. OpenShift keeps it in an object of its own.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kueue-manager-config]
    verbs: [list, watch]
  - {apiGroups: [kueue.openshift.io], resources: [kueues], verbs: [list, watch]}

  - {apiGroups: [""], resources: [limitranges, namespaces, nodes, pods], verbs: [list, watch]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceclaimtemplates], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}

  # Jobs. Without these, a job counts only through its Workload.
  - {apiGroups: [apps], resources: [deployments, statefulsets], verbs: [list, watch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list, watch]}
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [list, watch]}
  - apiGroups: [kubeflow.org]
    resources: [jaxjobs, mpijobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
    verbs: [list, watch]
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [list, watch]}
  - {apiGroups: [ray.io], resources: [rayclusters, rayjobs, rayservices], verbs: [list, watch]}
  - {apiGroups: [sparkoperator.k8s.io], resources: [sparkapplications], verbs: [list, watch]}
  - {apiGroups: [trainer.kubeflow.org], resources: [clustertrainingruntimes, trainingruntimes, trainjobs], verbs: [list, watch]}
  - {apiGroups: [workload.codeflare.dev], resources: [appwrappers], verbs: [list, watch]}
