# ResNet-50 with a parameter server. From this folder:
#
#   gangline run tfjob.yaml --on kubernetes --files benchmark.py --files flags.py --files networks.py
apiVersion: kubeflow.org/v1
kind: TFJob
metadata: {name: resnet}
spec:
  tfReplicaSpecs:
    PS:
      template: &pod
        spec:
          containers:
            - name: tensorflow
              image: tensorflow/tensorflow:2.20.0
              command: [python, benchmark.py]
              args: [--model=resnet50, --batch_size=32, --num_batches=20, --mkl,
                     --variable_update=parameter_server, "--job_name={role}", "--task_index={index}",
                     "--ps_hosts={hosts:ps}", "--worker_hosts={hosts:worker}"]
    Worker: {replicas: 2, template: *pod}
