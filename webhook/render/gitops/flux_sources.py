"""Finds the files of a Flux source: in the working tree, in the cache, or put together by an ArtifactGenerator."""

import json
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from webhook.model.paths import dig, show
from webhook.render import limits
from webhook.render.entries import NOT_RUN, Manifest
from webhook.render.errors import RenderError
from webhook.render.gitops import globs
from webhook.render.gitops.plan import ReleasePlan
from webhook.render.gitops.repository import Checkout
from webhook.render.located import LocatedValue
from webhook.render.remote.addresses import chart_address
from webhook.render.workspace import resolve

_BOOTSTRAP_SOURCE = "flux-system"  # what `flux bootstrap` calls the repository that it is run for
_CAPTURE = re.compile(r"\{(\w+)\}")


def chart_checkout(plan: ReleasePlan, chart: LocatedValue) -> Checkout | None:
    """Finds the chart that a HelmChart's spec names."""
    reference = chart.child("sourceRef")
    if reference.text("kind") != "HelmRepository":
        return checkout(plan, reference, chart.text("chart"))
    if not (source := _source(plan, reference)):
        return None
    is_plain = dig(source.value, "insecure") is True
    address = chart_address(source.text("url"), chart.text("chart"), _text(chart, "version"), plain_http=is_plain)
    return plan.inside(plan.fetched(address), "")


def referred_chart(plan: ReleasePlan, reference: LocatedValue) -> Checkout | None:
    """Finds the chart of a `chartRef` that names an OCIRepository or an ExternalArtifact."""
    if reference.text("kind") == "ExternalArtifact":
        return checkout(plan, reference, "")
    if not (source := _source(plan, reference)):
        return None
    version = _first(source.child("ref"), "digest", "semver", "tag") or "latest"
    address = chart_address(source.text("url"), "", version, plain_http=dig(source.value, "insecure") is True)
    return plan.inside(plan.fetched(address), "")


def checkout(plan: ReleasePlan, reference: LocatedValue, path: str) -> Checkout | None:
    """An OCI artifact or a bucket is often made from this repository, so for those the path alone decides."""
    kind, is_ours = reference.text("kind"), reference.text("name") == _BOOTSTRAP_SOURCE
    if kind == "ExternalArtifact":
        return plan.inside(_artifact(plan, reference), path)
    found = plan.referred(reference, may_wait=False) if kind == "GitRepository" and not is_ours else None
    url, ref = (found.text("spec", "url"), _git_ref(found.child("spec", "ref"))) if found else ("", "")
    return plan.git_checkout(path, url, ref, is_ours=is_ours)


def _source(plan: ReleasePlan, reference: LocatedValue) -> LocatedValue | None:
    if found := plan.referred(reference):
        return found.child("spec")
    if reference.text("kind"):
        plan.advice = f"its {reference.text('kind')} {show(reference.text('name'))} is not known"
    return None


def _git_ref(ref: LocatedValue) -> str:
    """Flux takes the first of these that is set. The `=` makes a range of a plain version, which may lack its `v`."""
    semver = re.sub(r"^(?=v?\d)", "=", _text(ref, "semver"))
    return _first(ref, "commit", "name") or semver or _first(ref, "tag", "branch") or "master"


def _first(fields: LocatedValue, *keys: str) -> str:
    return next(filter(None, (_text(fields, key) for key in keys)), "")


def _text(fields: LocatedValue, key: str) -> str:
    value = fields.child(key).value
    return str(value) if type(value) in (int, float) else fields.text(key)


class _Recipe(NamedTuple):
    """One artifact of a generator, with what its `pathPattern` has captured."""

    generator: LocatedValue
    artifact: LocatedValue
    captured: dict[str, str]

    def filled(self, text: str) -> str:
        return _CAPTURE.sub(lambda found: self.captured.get(found[1], found[0]), text)


def _artifact(plan: ReleasePlan, reference: LocatedValue) -> str:
    """Returns a folder with the artifact's files, or nothing. It follows source-watcher's internal/builder."""
    name, recipes = reference.text("name"), dict[Manifest, _Recipe]()

    def makers(by_name: dict[str, list[Manifest]]) -> list[Manifest]:
        generators = [generator for found in by_name.values() for generator in found]
        for generator in generators:
            for recipe in _recipes(plan, generator.located.child("spec")):
                if recipe.filled(recipe.artifact.text("name")).lower() == name:
                    recipes[generator] = recipe
        return [generator for generator in generators if generator in recipes]

    maker = plan.repository.nearest(plan.release, "ArtifactGenerator", reference.text("namespace"), makers)
    if not plan.depend_on(maker, may_wait=maker is None) or maker is None:
        plan.advice = plan.advice or f"no ArtifactGenerator is known to make {show(name)}"
        return ""
    files: dict[str, list[str]] = {}
    for copy in recipes[maker].artifact.child("copy").items():
        if not _copy(plan, recipes[maker], copy, files):
            return ""
    if (key := json.dumps(files)) not in plan.repository.artifacts:
        plan.repository.artifacts[key] = plan.workspace.assemble(files)
    return plan.repository.artifacts[key]


def _recipes(plan: ReleasePlan, spec: LocatedValue) -> Iterator[_Recipe]:
    captures: list[dict[str, str]] = [{}]
    if pattern := spec.text("pathPattern"):
        steps = _split_source(pattern)[1].strip("/").split("/")
        fixed = globs.split_fixed_part("/".join(steps))[0]
        found = _source_checkout(plan, spec, pattern, fixed)
        files = globs.files_under(plan.workspace, found.path) if found else ()
        folders = {tuple(os.path.join(fixed, path).split("/")[:-1][: len(steps)]) for path in files}
        wildcards = _CAPTURE.sub("*", "/".join(steps))
        captures = [
            _captured(steps, folder) for folder in sorted(folders) if globs.matches("/".join(folder), wildcards)
        ]
    return (_Recipe(spec, artifact, captured) for captured in captures for artifact in spec.child("artifacts").items())


def _captured(steps: list[str], folder: tuple[str, ...]) -> dict[str, str]:
    captured = {}
    for step, name in zip(steps, folder, strict=False):
        if found := _CAPTURE.search(step):
            captured[found[1]] = name[found.start() : len(name) - len(step) + found.end()]
    return captured


def _copy(plan: ReleasePlan, recipe: _Recipe, copy: LocatedValue, files: dict[str, list[str]]) -> bool:
    """Adds what one operation copies: for each path in the artifact, the files that are merged into it."""
    if copy.text("strategy") == "Extract":
        raise RenderError("its ArtifactGenerator extracts an archive, which berth does not do", NOT_RUN)
    written, to = recipe.filled(copy.text("from")), recipe.filled(copy.text("to")).removeprefix("@artifact/")
    pattern = os.path.normpath(_split_source(written)[1] or ".")
    fixed = globs.split_fixed_part(pattern)[0]
    if not (found := _source_checkout(plan, recipe.generator, written, fixed)):
        return False
    plan.reads.add(found.path)
    excluded = [entry.text() for entry in copy.child("exclude").items()]
    is_file = os.path.isfile(found.path)
    for inside in [""] if is_file else globs.files_under(plan.workspace, found.path):
        path = os.path.normpath(os.path.join(fixed, inside))
        if is_file:
            is_folder = not to or to.endswith("/") or any(other.startswith(f"{to}/") for other in files)
            target = os.path.join(to, os.path.basename(path)) if is_folder else to
        elif pattern == (fixed or "."):  # a folder is copied with its own name
            target = os.path.join(to, os.path.basename(fixed), inside)
        elif any(globs.matches(above, pattern.replace("**", "*")) for above in _upwards(path)):
            target = os.path.join(to, inside if pattern == f"{fixed}/**" else path)
        else:
            continue
        if not _is_excluded(path, inside, excluded):
            earlier = files.get(target := os.path.normpath(target), []) if copy.text("strategy") == "Merge" else []
            files[os.path.normpath(target)] = [*earlier, resolve(found.root, path)]
    if len(files) > limits.FILES:
        raise limits.exceeded("its artifact", f"{limits.FILES:,} files")
    return True


def _is_excluded(path: str, inside: str, patterns: list[str]) -> bool:
    """A pattern may be from the source's top or from the copied folder, and one with no `/` is for any name."""
    spellings = [*_upwards(path), *_upwards(inside), *inside.split("/")] if patterns else []
    return any(globs.matches(spelling, pattern) for pattern in patterns for spelling in spellings)


def _upwards(path: str) -> list[str]:
    steps = path.split("/")
    return ["/".join(steps[:length]) for length in range(len(steps), 0, -1)]


def _split_source(written: str) -> tuple[str, str]:
    alias, _, path = written.removeprefix("@").partition("/")
    return alias, path


def _source_checkout(plan: ReleasePlan, generator: LocatedValue, written: str, path: str) -> Checkout | None:
    alias = _split_source(written)[0]
    for source in generator.child("sources").items():
        if source.text("alias") == alias and source.text("kind") != "ExternalArtifact":
            return checkout(plan, source, path)
    return None
