# Set the image in an overlay. For another namespace or other features, make your own base with `berth manifests`:
# the namespace also stands in arguments and selectors, which Kustomize does not rewrite.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - berth.yaml
