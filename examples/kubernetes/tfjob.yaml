# An ordinary TFJob. With Fashion-MNIST's four .gz files in the folder "data" of a claim "training":
#
#   gangline run tfjob.yaml --on kubernetes --files train.py
#
# Delete a worker's pod while it runs, and it goes on from the last epoch's checkpoint.
apiVersion: kubeflow.org/v1
kind: TFJob
metadata: {name: fashion}
spec:
  tfReplicaSpecs:
    Chief:
      template: &pod
        spec:
          volumes: [{name: training, persistentVolumeClaim: {claimName: training}}]
          containers:
            - name: tensorflow
              image: tensorflow/tensorflow:2.20.0
              command: [python, train.py, --data-dir, /training/data, --job-dir, /training/job]
              volumeMounts: [{name: training, mountPath: /training}]
              resources: {limits: {memory: 2Gi}}
    PS: {template: *pod}
    Worker: {replicas: 2, template: *pod}
