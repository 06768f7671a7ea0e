apiVersion: v2
name: holdfast
description: A Kubernetes admission webhook that keeps node-bound work from failing silently or dying early
type: application
version: 0.3.0
appVersion: 0.3.0
# Match conditions are generally available from 1.30. The "-0" lets in vendors' suffixes, such as -eks.
kubeVersion: ">=1.30.0-0"
keywords: [admission, webhook, daemonset, kubeedge, openkruise, argo-workflows]
