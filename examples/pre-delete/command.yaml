# A program that is drained by a script, and has no HTTP endpoint. This works behind a mesh or a NetworkPolicy too.
#
# Holdfast needs the right to exec in the namespace. Without it the DaemonSet gets the Event HookUnreachable, which
# quotes this line:
#
#   kubectl create rolebinding holdfast-exec --clusterrole=holdfast-exec \
#     --serviceaccount=holdfast:holdfast --serviceaccount=holdfast:holdfast-cleanup
#   kubectl apply -f command.yaml
#   kubectl logs -l app=relay --follow &
#   kubectl rollout restart daemonset/relay
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: relay
  labels:
    holdfast.dev/pre-delete: default
  annotations:
    # The command is run again until it exits 0, so it has to be safe to repeat.
    holdfast.dev/pre-delete-overrides: |
      markPodNotReady: false
      delay: 0s
      exec:
        command: [sh, /tmp/drain, $(HOLDFAST_REASON)]
        cancel: {command: [rm, -f, /tmp/draining]}
spec:
  selector:
    matchLabels: {app: relay}
  template:
    metadata:
      labels: {app: relay}
    spec:
      containers:
        - name: relay
          image: busybox:1.37
          command:
            - sh
            - -c
            - |
              echo 'echo "$1" > /tmp/draining; [ ! -e /tmp/busy ]' > /tmp/drain
              trap 'echo "SIGTERM, after a drain for a $(cat /tmp/draining)"; exit' TERM
              while sleep 1; do
                [ -e /tmp/draining ] && continue
                touch /tmp/busy
                echo 'relaying a batch' && sleep 5
                rm /tmp/busy
              done
