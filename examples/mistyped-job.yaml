apiVersion: operations.kubeedge.io/v1alpha2
kind: ImagePrePullJob
metadata:
  name: warm-cache
spec:
  imagePrePullTemplate:
    images: [registry.example/app:v2]
    nodeNames:
      - egde-1
      - edge-2
      - edge-offline
