import os
import tempfile
from pathlib import Path

from tests.support.control_plane import ControlPlane
from tests.support.process import ROOT
from tools.demo import admission, drain, forecasts, monitor, volumes

os.chdir(ROOT)
print("Starting etcd and kube-apiserver on loopback...", flush=True)
with tempfile.TemporaryDirectory() as tmp, ControlPlane(f"{tmp}/plane") as plane:
    plane.checkpoint()
    for subject in (admission, forecasts, volumes, drain, monitor):
        subject.play(plane, Path(tempfile.mkdtemp(dir=tmp)))
        plane.reset()
