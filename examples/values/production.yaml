# A starting point for a cluster with tenants. docs/production.md explains each choice.
config:
  # Begin with `warn`. Once `holdfast audit -A` and the Events hold no surprise, change it to `enforce` here.
  # A mode that is given with --set is lost at the next upgrade.
  mode: warn
  preDelete:
    maxTimeout: 30m
    # A hook with onDrain holds up every drain of its nodes, so only namespaces with this label may have one.
    drainNamespaceSelector:
      matchLabels: {drain-hooks: allowed}
    profiles:
      # For a member that has to hand its data over. It stays while Holdfast is down, on the host network too.
      data: {reasons: [scaleDown], timeout: 1h, failurePolicy: Fail}
  protect:
    maxBlock: 1h
    tellAutoscalers: true
