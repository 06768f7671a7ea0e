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
    # The kubelet runs the command too, as the pod's preStop. So it has to be safe to repeat, and to return only when the
    # batch is done or its deadline has passed.
    holdfast.dev/pre-delete-overrides: |
      markPodNotReady: false
      delay: 0s
      exec:
        command: [sh, /tmp/drain, $(HOLDFAST_REASON), $(HOLDFAST_DEADLINE)]
        cancel: {command: [rm, -f, /tmp/draining, /tmp/deadline]}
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
              cat > /tmp/drain <<'END'
              # The kubelet's reason is always "termination", so the first one says more.
              [ -e /tmp/draining ] || echo "$1" > /tmp/draining
              # Only Holdfast's call has a deadline. It holds for the kubelet's call too, which comes after it.
              [ -n "$2" ] && echo "$2" > /tmp/deadline
              is_late() { [ -e /tmp/deadline ] && expr "$(date -u +%FT%TZ)" '>=' "$(cat /tmp/deadline)" > /dev/null; }
              while [ -e /tmp/busy ] && ! is_late; do sleep 1; done
              [ ! -e /tmp/busy ]
              END
              trap 'echo "SIGTERM, after a drain for a $(cat /tmp/draining)"; exit' TERM
              while sleep 1; do
                # It is busy before it looks, so that a drain never misses a batch that is just starting.
                touch /tmp/busy
                if [ ! -e /tmp/draining ]; then
                  echo 'batch began'
                  sleep 5 & wait $!
                  echo 'batch done'
                fi
                rm /tmp/busy
              done
