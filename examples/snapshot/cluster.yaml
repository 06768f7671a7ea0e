# Two edge nodes, a third that is offline, and a cloud node with a protected pod.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata: {name: edge-1, labels: &edge {node-role.kubernetes.io/edge: ""}}
    status: &ready {conditions: [{type: Ready, status: "True"}]}
  - apiVersion: v1
    kind: Node
    metadata: {name: edge-2, labels: *edge}
    status: *ready
  - apiVersion: v1
    kind: Node
    metadata: {name: edge-offline, labels: *edge}
    status: {conditions: [{type: Ready, status: Unknown}]}
  - apiVersion: v1
    kind: Node
    metadata: {name: cloud-1}
    status: *ready
  - apiVersion: v1
    kind: Pod
    metadata:
      name: backup
      namespace: default
      labels: {holdfast.dev/protect: "true"}
      annotations: {holdfast.dev/protect-reason: the nightly backup is running}
    spec:
      nodeName: cloud-1
      containers: [{name: backup, image: registry.example/backup:1}]
    status: {phase: Running}
