apiVersion: v1
kind: ConfigMap
metadata:
  name: winter-sale
data:
  discount: 20%
