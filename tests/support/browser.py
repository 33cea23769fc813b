"""A headless Firefox or Chromium that reaches nothing but loopback. One that is missing is a failure, never a skip."""

import os
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from selenium.webdriver import Chrome, ChromeOptions, ChromeService, Firefox, FirefoxOptions, FirefoxService

from tests.support.process import tool

ENGINES = ("firefox", "chromium")

# What Firefox would fetch or send by itself, beyond what geckodriver switches off.
_OFF = (
    "app.normandy.enabled",
    "app.update.auto",
    "browser.newtabpage.enabled",
    "browser.region.update.enabled",
    "browser.safebrowsing.downloads.enabled",
    "browser.safebrowsing.malware.enabled",
    "browser.safebrowsing.phishing.enabled",
    "browser.search.update",
    "browser.topsites.contile.enabled",
    "datareporting.healthreport.uploadEnabled",
    "datareporting.policy.dataSubmissionEnabled",
    "datareporting.usage.uploadEnabled",
    "dom.push.connection.enabled",
    "extensions.getAddons.cache.enabled",
    "extensions.systemAddon.update.enabled",
    "extensions.update.enabled",
    "media.gmp-manager.updateEnabled",
    "network.captive-portal-service.enabled",
    "network.connectivity-service.enabled",
    "network.proxy.allow_bypass",
    "network.proxy.failover_direct",
    "toolkit.telemetry.enabled",
)
_SETTINGS = {
    "browser.region.network.url": "",
    "layout.css.prefers-color-scheme.content-override": 1,  # light, whatever this machine prefers
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
}
_CHROMIUM_FLAGS = (
    "--headless",
    "--disable-background-networking",
    "--disable-breakpad",
    "--disable-component-update",
    "--disable-dev-shm-usage",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-first-run",
    "--no-pings",
    # The whole browser, unlike the headless build, would still ask for these.
    "--component-updater=url-source=data:,",
    "--disable-features=NetworkTimeServiceQuerying,OptimizationHints,AutofillServerCommunication",
    '--gaia-config-contents={"urls":{"list_accounts_url":{"url":"data:,"}}}',
    "--gcm-checkin-url=data:,",
)


class _Proxy(BaseHTTPRequestHandler):
    """Passes nothing on, and remembers what it was asked for."""

    def refuse(self):
        self.server.asked.append(self.path)
        self.send_error(403)

    do_GET = do_POST = do_CONNECT = refuse

    def log_message(self, *_):
        pass


@contextmanager
def browser(engine, home):
    """Its `asked` is every address that it or a page has tried to reach."""
    os.environ.update(SE_OFFLINE="true", SE_AVOID_STATS="true", no_proxy="127.0.0.1,localhost")
    with ThreadingHTTPServer(("127.0.0.1", 0), _Proxy) as proxy:
        proxy.asked = []
        threading.Thread(target=proxy.serve_forever, args=(0.05,), daemon=True).start()
        start = {"firefox": _firefox, "chromium": _chromium}[engine]
        try:
            with start(f"127.0.0.1:{proxy.server_port}", {"HOME": str(home), "PATH": os.defpath}) as driver:
                driver.asked = proxy.asked
                yield driver
        finally:
            proxy.shutdown()


def _fonts():
    """Those that come with Firefox, since the machine may have none."""
    return {"FONTCONFIG_PATH": str(Path(tool("geckodriver")).parents[1] / "etc/fonts")}


def _firefox(proxy, env):
    prefix = Path(tool("geckodriver")).parents[1]
    options = FirefoxOptions()
    options.binary_location = str(prefix / "bin/FirefoxApp/firefox")
    options.add_argument("-headless")
    options.set_capability("proxy", {"proxyType": "manual", "httpProxy": proxy, "sslProxy": proxy})
    for name, value in (dict.fromkeys(_OFF, False) | _SETTINGS).items():
        options.set_preference(name, value)
    env = env | {
        **_fonts(),
        "LD_LIBRARY_PATH": str(prefix / "lib"),
        "MOZ_CRASHREPORTER_DISABLE": "1",
        "MOZ_REMOTE_SETTINGS_DEVTOOLS": "1",  # or it ignores services.settings.server
    }
    return Firefox(options, FirefoxService(tool("geckodriver"), env=env))


def _chromium(proxy, env):
    driver = Path(tool("chromedriver"))
    options = ChromeOptions()
    (options.binary_location,) = (str(path) for path in driver.parent.iterdir() if path != driver)
    for flag in (*_CHROMIUM_FLAGS, f"--proxy-server={proxy}"):
        options.add_argument(flag)
    if os.geteuid() == 0:  # it does not start as root otherwise
        options.add_argument("--no-sandbox")
    return Chrome(options, ChromeService(str(driver), env=env | _fonts()))


def resize(driver, width, height):
    """To this size of the page itself, without the window's frame."""
    frame = driver.execute_script("return [outerWidth - innerWidth, outerHeight - innerHeight]")
    driver.set_window_size(width + frame[0], height + frame[1])
