"""From a repository to the objects that would be applied, each able to say where its fields are written.

`inputs.read_applied` is the way in. `planner` decides what to render; `helm/` and `kustomize/` run the real programs,
offline and outside the repository; `gitops/` turns the releases of Flux, Argo CD and Helmfile into such runs. `remote/`
reads the cache that `fetching/` fills. Plain files need only `plain` and the modules below it, so the rest is imported
when there is something to render.
"""
