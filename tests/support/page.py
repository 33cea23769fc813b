"""The page of `-o html`, as a reader uses it."""

import io
import unicodedata
from base64 import b64decode
from urllib.parse import parse_qsl, urlsplit

from pypdf import PdfReader
from selenium.webdriver import ActionChains

from tests.support.browser import resize
from tests.support.process import until

_VISIBLE = "[...document.querySelectorAll(arguments[0])].filter((one) => one.checkVisibility())"
_pages = {}  # each is made once for all browsers


class Page:
    def __init__(self, browser, folder):
        self.browser, self._folder = browser, folder
        self.address = (folder.path / "page.html").as_uri()

    def open(self, *arguments, width=1280):
        """Returns the command's status."""
        inputs = sorted(path for path in self._folder.path.iterdir() if path.suffix != ".html")
        key = *arguments, *(path.read_text() for path in inputs)
        if key not in _pages:
            _pages[key] = self._folder.run(*arguments, "-o", "html")
        status, out, error = _pages[key]
        assert out, error
        self._folder.write("page.html", out)
        resize(self.browser, width, 800)
        self.browser.get(self.address)
        return status

    def follow(self, fragment):
        """Opens a link to the page, as a colleague would."""
        self.browser.get("about:blank")
        self.browser.get(f"{self.address}#{fragment}")

    def frame(self, width, scheme="light"):
        """A frame can be narrower than a window, and is told that the user prefers the scheme of its element."""
        style = f"color-scheme: {scheme}; border: 0"
        self._folder.write("frame.html", f'<iframe src="page.html" width="{width}" height="700" style="{style}">')
        self.browser.get((self._folder.path / "frame.html").as_uri())
        self.browser.switch_to.frame(0)

    def place(self):
        return dict(parse_qsl(urlsplit(self.run("return location.href")).fragment))

    def back(self, step=-1):
        before = self.place()
        self.run("history.go(arguments[0])", step)
        until(lambda: self.place() != before, "the address to change", 10)

    def run(self, script, *arguments):
        return self.browser.execute_script(script, *arguments)

    def texts(self, selector):
        """Of the elements that can be seen, each on one line."""
        return [" ".join(text.split()) for text in self.run(f"return {_VISIBLE}.map((one) => one.innerText)", selector)]

    def text(self, selector):
        (only,) = self.texts(selector)
        return only

    def find(self, selector, words=""):
        return self.run(f"return {_VISIBLE}.find((one) => one.innerText.includes(arguments[1]))", selector, words)

    def click(self, selector, words=""):
        self.find(selector, words).click()

    def press(self, *keys):
        """Returns the first line of what has the focus then."""
        ActionChains(self.browser, duration=0).send_keys(*keys).perform()
        return self.run("const one = document.activeElement; return one.id || one.innerText.split('\\n')[0]")

    def filter(self, text):
        """Pastes it, and returns the nodes and the workloads that are left."""
        script = "const box = document.getElementById('filter'); box.value = arguments[0];"
        self.run(f"{script} box.dispatchEvent(new Event('input'))", text)
        return self.shown()

    def shown(self):
        return sorted(self.texts(".node .name")), sorted(self.texts("#workloads .link"))

    def printed(self):
        """Returns the text of each page of a PDF, squeezed."""
        pages = PdfReader(io.BytesIO(b64decode(self.browser.print_page()))).pages
        return [squeezed(page.extract_text()) for page in pages]


def squeezed(text):
    """A PDF has ligatures, and breaks its lines anywhere."""
    return "".join(unicodedata.normalize("NFKC", text).split())
