"""From a repository to the objects that would be applied, each able to say where its fields are written.

`inputs.read_applied` is the way in. `planner` decides what to render; `helm/` and `kustomize/` run the real programs,
offline and outside the repository; `gitops/` turns Flux's and Argo CD's objects into such runs. Plain files need only
`plain` and the modules below it, so the rest is imported when there is something to render.
"""
