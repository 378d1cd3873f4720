apiVersion: batch/v1
kind: Job
metadata:
  name: finetune
  namespace: speech
  labels:
    kueue.x-k8s.io/queue-name: gpus
spec:
  parallelism: 4
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: example.com/finetune
          resources:
            limits: {nvidia.com/gpu: 1}
