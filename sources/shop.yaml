# A folder in a Git repository. It has a kustomization.yaml, so Kustomize builds it.
# `make demo` serves this repository on loopback while it runs.
apiVersion: gitops-agent.dev/v1
kind: Source
metadata:
  name: shop
  namespace: default
spec:
  git:
    url: http://127.0.0.1:18470/config.git
    branch: main
  path: shop
