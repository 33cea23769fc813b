"""Install the programs that the tests or the benchmarks run into an ignored folder, most from conda-forge."""

import asyncio
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from functools import cached_property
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


class Apt:
    """Unpacks the distribution's packages. It keeps its lists in `folder`, so it needs no root and changes nothing."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @cached_property
    def _options(self) -> list[str]:
        (self.folder / "lists/partial").mkdir(parents=True)
        options = ["-qq", f"-oDir::State::Lists={self.folder}/lists", f"-oDir::Cache={self.folder}"]
        options.append("-oDir::Cache::pkgcache=pkgcache.bin")  # images switch it off, and each call then takes seconds
        if os.getuid() == 0:  # apt then downloads as a user of its own
            shutil.chown(self.folder, "_apt")
        subprocess.run(["apt-get", *options, "update"])  # it also fails when some other source of the machine's is down
        return options

    def has(self, package: str) -> bool:
        if not shutil.which("apt-get"):
            return False
        return package in subprocess.check_output(["apt-cache", *self._options, "pkgnames", package], text=True).split()

    def with_dependencies(self, package: str) -> list[str]:
        """Returns the package, and whatever it depends on that the machine does not have."""
        command = ["apt-get", *self._options, "install", "--print-uris", "--no-install-recommends", package]
        files = (line.split()[1] for line in subprocess.check_output(command, text=True).splitlines())
        return sorted({package, *(file.partition("_")[0] for file in files)})

    def unpack(self, packages: list[str], into: Path) -> None:
        subprocess.run(["apt-get", *self._options, "download", *packages], cwd=self.folder, check=True)
        for package in self.folder.glob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", package, into], check=True)
            package.unlink()


def install_promtool(apt: Apt) -> None:
    """conda-forge's Prometheus lacks it. So it is the machine's own, or is unpacked from its distribution's package."""
    target = TOOLS / "promtool/bin/promtool"
    target.parent.mkdir(parents=True, exist_ok=True)
    if found := shutil.which("promtool"):
        shutil.copy(found, target)
    elif package := next(filter(apt.has, ("promtool", "prometheus")), None):  # Debian 12 has both in one
        apt.unpack([package], apt.folder / package)
        shutil.copy(apt.folder / package / "usr/bin/promtool", target)
    else:
        print("The tests of the alerts will fail: put promtool on the PATH, and remove .tools/.test.")


def install_chromium(apt: Apt) -> None:
    """conda-forge has none. So it is the machine's own, or is Debian's headless build with the libraries it needs."""
    folder = TOOLS / "chromium"
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "bin").mkdir(parents=True)
    # Where a machine has both, its chromedriver is usually the one for Chrome.
    browser = next(filter(None, map(shutil.which, ("google-chrome", "chromium", "chromium-browser"))), None)
    if browser and (driver := shutil.which("chromedriver")):
        _write_launcher(folder / "bin/chromium", browser)
        _write_launcher(folder / "bin/chromedriver", driver)
    elif apt.has("chromium-headless-shell"):
        # The driver asks for the whole browser, and needs only libraries that the headless one has too.
        apt.unpack([*apt.with_dependencies("chromium-headless-shell"), "chromium-driver"], folder)
        libraries = sorted({str(library.parent) for library in folder.rglob("*.so*")})
        # chromedriver tells the headless build by this name.
        _write_launcher(
            folder / "bin/chrome-headless-shell", folder / "usr/lib/chromium/chromium-headless-shell", *libraries
        )
        _write_launcher(folder / "bin/chromedriver", folder / "usr/bin/chromedriver", *libraries)
    else:
        print("The tests in Chromium will fail: put chromium and chromedriver on the PATH, and remove .tools/.test.")


def _write_launcher(path: Path, program: Path | str, *libraries: str) -> None:
    setting = f"export LD_LIBRARY_PATH={shlex.quote(':'.join(libraries))}\n" if libraries else ""
    path.write_text(f'#!/bin/sh\n{setting}exec {shlex.quote(str(program))} "$@"\n')
    path.chmod(0o755)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
    if sys.argv[1] == "test":
        asyncio.run(main("browser"))
        with tempfile.TemporaryDirectory() as scratch:
            packages = Apt(Path(scratch))
            install_promtool(packages)
            install_chromium(packages)
    sys.stdout.flush()
    os._exit(0)  # rattler's threads now and then crash an interpreter that shuts down in the usual way
