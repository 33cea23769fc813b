"""Runs another program within the limits, so that nothing is left of it afterwards."""

import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from threading import Timer

from webhook import signals
from webhook.render import limits
from webhook.render.errors import RenderError
from webhook.render.limits import TimeLimit

# What the shim of a version manager needs to find the real program.
_KEPT_VARIABLES = (
    *("PATH", "HOME", "XDG_DATA_HOME", "ASDF_DIR", "ASDF_DATA_DIR", "ASDF_HELM_VERSION", "ASDF_KUSTOMIZE_VERSION"),
    *("MISE_DATA_DIR", "AQUA_ROOT_DIR", "AQUA_GLOBAL_CONFIG"),
)
_HOMES = ("HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME", "KUSTOMIZE_PLUGIN_HOME", "KUBECACHEDIR")
_OUT_OF_MEMORY = ("out of memory", "cannot allocate memory")
# A short run of helm or kustomize spends about a third of its time collecting garbage that is no burden yet.
_GO_SETTINGS = {"GOGC": "400", "GOMEMLIMIT": str(limits.MEMORY // 2)}
_LONGEST_ERROR = 1 << 16


class ProgramError(Exception):
    """Holds what a program wrote to standard error, which may quote anything that it read."""

    def __init__(self, message: str, output: str) -> None:
        super().__init__(message)
        self.output = output  # the start of its standard output


@contextmanager
def scratch_folder(parent: str | None = None) -> Iterator[str]:
    try:
        folder = os.path.realpath(tempfile.mkdtemp(prefix="berth-", dir=parent))
        with signals.cleanup(partial(shutil.rmtree, folder, ignore_errors=True)):
            yield folder
    except OSError as error:
        raise RenderError(f"cannot work in a temporary folder: {error.strerror or error}") from None


def offline_environment(scratch: str) -> dict[str, str]:
    """Returns an environment with none of the job's secrets, no cluster and no plugin."""
    environment = {name: os.environ[name] for name in _KEPT_VARIABLES if name in os.environ}
    environment |= dict.fromkeys(_HOMES, os.path.join(scratch, "home"))
    return environment | {"KUBECONFIG": os.devnull, "KUBERC": "off", "TMPDIR": scratch}


def run(
    command: Sequence[str],
    environment: Mapping[str, str],
    scratch: str,
    time_limit: TimeLimit,
    *,
    largest_file: int = limits.OUTPUT,
) -> str:
    """Returns the program's output. Raises ProgramError if it fails, and RenderError if it passes a limit."""
    name = os.path.basename(command[0])
    time_limit.check(name)
    # The limit on CPU time ends the program even if berth itself is killed. A file's size is in blocks of 512 bytes.
    cpu_seconds = int(time_limit.seconds + 1) * (os.cpu_count() or 1)
    bounds = (
        f"ulimit -c 0; ulimit -d {limits.MEMORY >> 10}; ulimit -f {(largest_file >> 9) + 1}; ulimit -t {cpu_seconds}"
    )
    shell = ["/bin/sh", "-c", f'{{ {bounds}; }} 2>/dev/null; exec "$@"', "sh"]
    # Files, since a wrapper's child would hold a pipe open after the wrapper has ended.
    with tempfile.TemporaryFile(dir=scratch) as output, tempfile.TemporaryFile(dir=scratch) as errors:
        try:
            process = subprocess.Popen(
                [*shell, *command],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                env={**environment, **_GO_SETTINGS},
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise RenderError(f"cannot run {name}: {getattr(error, 'strerror', error)}") from None
        _wait(process, time_limit)
        time_limit.check(name)
        limits.require_size(f"the output of {name}", os.fstat(output.fileno()).st_size, limits.OUTPUT)
        if not process.returncode:
            output.seek(0)
            return output.read().decode(errors="replace").replace("\r\n", "\n")
        message, start = (
            os.pread(file.fileno(), _LONGEST_ERROR, 0).decode(errors="replace") for file in (errors, output)
        )
    if "fatal error: " in message and any(words in message for words in _OUT_OF_MEMORY):
        raise limits.exceeded(f"the memory of {name}", f"{limits.MEMORY // limits.MIB:,} MiB")
    raise ProgramError(message or f"{name} ended with status {process.returncode}", start)


def _wait(process: subprocess.Popen[bytes], time_limit: TimeLimit) -> None:
    """Waits with a timer, since `wait` with a timeout polls, and would add up to 50 ms to every run."""

    def kill_its_group() -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)

    timer = Timer(time_limit.left(), kill_its_group)
    try:
        with signals.cleanup(kill_its_group):
            timer.start()
            process.wait()
    finally:
        timer.cancel()
        process.wait()
