"""Every file that berth writes is replaced whole or not at all."""

import os
import resource
import subprocess

import pytest

from tests.support.checking import BAD_POD
from tests.support.process import BERTH
from webhook.atomic import replace_files


def contents(path):
    return {file.name: file.read_bytes() for file in path.iterdir()}


@pytest.mark.parametrize(
    ("arguments", "room"),
    [(["check", "a.yaml", "--write-baseline", "known.json"], 50), (["certs", "--dir", ".", "--host", "a"], 400)],
)
def test_a_write_that_fails_leaves_the_old_files(folder, arguments, room):
    """A key fits in 400 bytes, and its certificate does not."""
    folder.write("a.yaml", BAD_POD)
    assert folder.run(*arguments)[0] == 0
    before = contents(folder.path)
    done = subprocess.run(
        [*BERTH, *arguments],
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
    )
    assert (done.returncode, b"File too large" in done.stderr, contents(folder.path)) == (2, True, before)


def test_a_file_keeps_its_permissions_and_a_key_is_private(tmp_path):
    files = [tmp_path / "a.json", tmp_path / "a.key"]
    for file in files:
        file.touch()
        file.chmod(0o664)
    replace_files(dict.fromkeys(files, b"new"))
    assert [file.stat().st_mode & 0o777 for file in files] == [0o664, 0o600]


def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match="not a regular file"):
        replace_files({tmp_path / "pipe": b""})
