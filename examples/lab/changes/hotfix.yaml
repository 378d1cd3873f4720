apiVersion: batch/v1
kind: Job
metadata:
  name: hotfix
  namespace: speech
  labels:
    kueue.x-k8s.io/queue-name: gpus
    kueue.x-k8s.io/priority-class: urgent
spec:
  parallelism: 8
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: example.com/hotfix
          resources:
            limits: {nvidia.com/gpu: 1}
