"""Install the programs that the tests or the benchmarks run into an ignored folder, all but one from conda-forge."""

import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from rattler import VirtualPackage, install, solve

TOOLS = Path(__file__).resolve().parent.parent / ".tools"
SETS = {
    "test": [
        "kubernetes-server 1.34.*",
        "kubernetes-client 1.34.*",
        "etcd",
        "kubernetes-helm",
        "kustomize",
        "actionlint",
        "zsh",
        "fish",
        "prometheus",
    ],
    # Apart, since Firefox's package names none of the libraries that it needs, and is run with them on its path.
    "browser": ["firefox", "geckodriver", "gtk3", "alsa-lib", "dbus", "xorg-libxtst"],
    "bench": ["opa", "conftest", "wrk"],
}


async def main(name: str) -> None:
    """`name` is one of SETS, or a Kubernetes version such as 1.30 for that control plane."""
    specs, folder = (
        (SETS[name], TOOLS / name) if name in SETS else ([f"kubernetes-server {name}.*"], TOOLS / "kubernetes" / name)
    )
    records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    await install(records, folder, show_progress=False)


def install_promtool() -> None:
    """conda-forge's Prometheus lacks it. So it is the machine's own, or is unpacked from its distribution's package."""
    target = TOOLS / "promtool/bin/promtool"
    target.parent.mkdir(parents=True, exist_ok=True)
    if found := shutil.which("promtool"):
        shutil.copy(found, target)
    elif shutil.which("apt-get"):
        with tempfile.TemporaryDirectory() as folder:
            shutil.copy(_unpack_promtool(Path(folder)), target)
    else:
        print("The tests of the alerts will fail: put promtool on the PATH, and remove .tools/.test.")


def _unpack_promtool(folder: Path) -> Path:
    """apt keeps its lists in the folder, so this needs no root and changes nothing else."""
    (folder / "lists/partial").mkdir(parents=True)
    options = ["-qq", f"-oDir::State::Lists={folder}/lists", f"-oDir::Cache={folder}"]
    if os.getuid() == 0:  # apt then downloads as a user of its own
        shutil.chown(folder, "_apt")
    subprocess.run(["apt-get", *options, "update"])  # it also fails when some other source of the machine's is down
    known = subprocess.check_output(["apt-cache", *options, "pkgnames", "promtool"], text=True).split()
    package = "promtool" if "promtool" in known else "prometheus"  # Debian 12 has both in one
    subprocess.run(["apt-get", *options, "download", package], cwd=folder, check=True)
    subprocess.run(["dpkg-deb", "--extract", next(folder.glob("*.deb")), folder], check=True)
    return folder / "usr/bin/promtool"


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
    if sys.argv[1] == "test":
        asyncio.run(main("browser"))
        install_promtool()
    os._exit(0)  # rattler's threads now and then crash an interpreter that shuts down in the usual way
