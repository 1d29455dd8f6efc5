# A chart in a Helm repository. The demo publishes 1.0.0, 1.1.0 and 2.0.0, so this range picks 1.1.0.
apiVersion: gitops-agent.dev/v1
kind: Source
metadata:
  name: cache
  namespace: default
spec:
  helmRepo:
    url: http://127.0.0.1:18470/charts
    chart: cache
    version: ">=1.0.0 <2.0.0"
  helm:
    values:
      replicas: 2
