# Plain manifests in an OCI artifact, as `flux push artifact` makes one.
apiVersion: gitops-agent.dev/v1
kind: Source
metadata:
  name: policies
  namespace: default
spec:
  oci:
    url: oci://127.0.0.1:18471/policies
    tag: stable
  insecure: true # The demo's registry speaks plain HTTP.
