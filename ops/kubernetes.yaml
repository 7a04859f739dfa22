# The gate and the scrub for a client in a StatefulSet. Build the image from the Dockerfile, push it
# to your registry, and put your own names in place of "geth".
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: geth
spec:
  serviceName: geth
  selector:
    matchLabels: {app: geth}
  template:
    metadata:
      labels: {app: geth}
    spec:
      # Kubernetes runs this when it makes the pod, and not when it restarts a container in it.
      initContainers:
        - name: reknit-gate
          image: reknit:0.2.0
          # To have it mend what it finds, write "repair, --yes" for "check", and drop readOnly.
          args: [check, /data, --quick, --allow-new, --datadir, /data-of-reknit]
          volumeMounts:
            - {name: data, mountPath: /data, readOnly: true}
            - {name: reknit, mountPath: /data-of-reknit}
      containers:
        - name: geth
          image: ethereum/client-go:stable
          args: [--datadir, /data]
          volumeMounts:
            - {name: data, mountPath: /data}
      volumes:
        - {name: reknit, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 2Ti}
---
# Keeps the proofs that make the next scrub cheap, and the copies of the logs while one runs.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: reknit-scrub-geth-0
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 20Gi}
---
# A job that fails has found damage (exit 3), or given no verdict (exit 1). Its log says which.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: reknit-scrub-geth-0
spec:
  schedule: "0 3 * * 1"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        spec:
          restartPolicy: Never
          # Only on the client's own machine does an open file outlast its deletion.
          affinity:
            podAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                - topologyKey: kubernetes.io/hostname
                  labelSelector:
                    matchLabels: {statefulset.kubernetes.io/pod-name: geth-0}
          containers:
            - name: reknit-scrub
              image: reknit:0.2.0
              args: [check, /data, --live, --read-limit, 20MB, --datadir, /data-of-reknit]
              resources:
                requests: {cpu: 100m, memory: 512Mi}
                limits: {memory: 2Gi}
              volumeMounts:
                - {name: data, mountPath: /data, readOnly: true}
                - {name: reknit, mountPath: /data-of-reknit}
          volumes:
            - name: data
              persistentVolumeClaim: {claimName: data-geth-0, readOnly: true}
            - name: reknit
              persistentVolumeClaim: {claimName: reknit-scrub-geth-0}
