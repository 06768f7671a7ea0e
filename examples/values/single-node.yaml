# For a cluster of one node, such as k3s at the edge.
#
# A drain evicts Holdfast too, and there is no other node for it. With this toleration each replica is replaced on the
# cordoned node, one at a time. So the drain ends, and Holdfast is there to run the hooks until it has.
#
#   helm install holdfast charts/holdfast -n holdfast --create-namespace --set image.repository="$IMAGE" -f examples/values/single-node.yaml
tolerations:
  - {key: node.kubernetes.io/unschedulable, operator: Exists, effect: NoSchedule}
