"""Make examples/shop/cluster.json, and from it the picture in docs/images/: `python -m tools.examples`."""

import tempfile
from pathlib import Path

from tests.support import shop
from tests.support.browser import browser, resize
from tests.support.explaining import cluster_of
from tests.support.process import ROOT, berth
from webhook.manifests.snapshot import snapshot_lines

cluster = cluster_of(shop.objects())
cluster.name, cluster.version = "shop", "v1.34.3"
shop.SNAPSHOT.write_text("".join(snapshot_lines(cluster)))

with tempfile.TemporaryDirectory() as home, browser("firefox", home) as firefox:
    page = Path(home, "drain.html")
    page.write_text(berth("drain", "--cluster", shop.SNAPSHOT, "-o", "html").stdout)
    resize(firefox, 1240, 720)
    firefox.get(page.as_uri())
    (ROOT / "docs/images/drain.png").write_bytes(firefox.get_screenshot_as_png())
