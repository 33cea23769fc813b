"""Builds the files of a release, all with the version in `webhook/__init__.py`. It publishes nothing."""

import argparse
import hashlib
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from webhook import __version__

ROOT = Path(__file__).resolve().parent.parent
_REPOSITORY = r"([a-zA-Z0-9.-]+(:\d+)?/)?[a-z0-9._-]+(/[a-z0-9._-]+)*"


def copy_source(target: Path) -> None:
    """Copies what Git does not ignore, so that no key and no file of an earlier build can get into a release."""
    listed = subprocess.check_output(["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"], cwd=ROOT)
    for name in listed.decode().split("\0"):
        if (ROOT / name).is_file():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, target / name)


def release_notes() -> str:
    found = re.search(rf"(?ms)^## {re.escape(__version__)}\n(.*?)(?=^## |\Z)", (ROOT / "CHANGELOG.md").read_text())
    if not found:
        sys.exit(f"CHANGELOG.md has no section for {__version__}")
    return found[1].strip() + "\n"


def build(out: Path, image: str) -> None:
    """Writes every file into `out`, which exists and is empty."""
    (out / "NOTES.md").write_text(release_notes())
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "source")
        copy_source(source)
        # The wheel is built from the source archive, which shows that the archive is whole.
        subprocess.run([sys.executable, "-m", "build", "--quiet", "--outdir", out, source], check=True)

        values = source / "deploy/helm/berth/values.yaml"
        values.write_text(re.sub(r"(?m)^image: .*", f"image: {image}", values.read_text()))
        package = [ROOT / ".tools/test/bin/helm", "package", values.parent, "--destination", out]
        package += ["--version", __version__, "--app-version", __version__]
        subprocess.run(package, check=True, stdout=subprocess.DEVNULL, env={"HOME": folder, "KUBECONFIG": "/dev/null"})

        manifests = [sys.executable, "-m", "webhook", "manifests", "--image", image]
        (out / f"berth-{__version__}.yaml").write_bytes(subprocess.check_output(manifests, cwd=source))
    sums = [f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.name}\n" for path in sorted(out.iterdir())]
    (out / "SHA256SUMS").write_text("".join(sums))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="a folder that does not exist yet")
    parser.add_argument("--image", default="berth", help="the repository that the chart and the manifests name")
    parser.add_argument("--tag", default="", help="the Git tag, which must be `v` and the version")
    args = parser.parse_args()
    if args.tag and args.tag != f"v{__version__}":
        parser.error(f"the tag is {args.tag}, but webhook/__init__.py has the version {__version__}")
    if not re.fullmatch(_REPOSITORY, args.image):
        parser.error(f"--image must be a repository in lower case with no tag or digest, and not {args.image!r}")
    if args.out.exists():
        parser.error(f"{args.out} exists already")
    args.out.mkdir(parents=True)
    build(args.out.resolve(), args.image)
    print((args.out / "SHA256SUMS").read_text(), end="")


if __name__ == "__main__":
    main()
