apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: shop
resources:
  - namespace.yaml
  - storefront.yaml
  - winter-sale.yaml
images:
  - name: registry.example.com/storefront
    newTag: 1.0.0
