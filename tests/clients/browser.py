"""The console in headless Chromium. A test fails if its page complains or leaves its origin."""

import re
import shutil
from urllib.parse import urlencode

import pytest
from broker import PATIENCE_S, lacking, wait_for
from playwright.sync_api import expect, sync_playwright

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
REPORT_VIOLATIONS = """addEventListener("securitypolicyviolation", (event) =>
    console.error(`violates ${event.violatedDirective}`))"""

A_RATE = re.compile(r"(?<![\d.])(?!0/s)[\d.]+K?/s")
"""Matches a rate of messages that is known, and is not zero."""

expect.set_options(timeout=PATIENCE_S * 1000)


class Tab:
    """A page with a cookie jar of its own."""

    def __init__(self, chromium, broker, scheme="http", **options):
        self.origin = f"{scheme}://{broker.address}"
        self.context = chromium.new_context(reduced_motion="reduce", **options)
        self.context.set_default_timeout(PATIENCE_S * 1000)
        self.context.add_init_script(REPORT_VIOLATIONS)
        self.page = self.context.new_page()
        self.requests, self.complaints, self.tolerated = [], [], []
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.page.on("pageerror", lambda error: self.complaints.append(error.stack))
        self.page.on("console", self._hear)

    def _hear(self, message):
        if message.type in ("error", "warning"):
            self.complaints.append(f"{message.text} at {message.location['url']}")

    def tolerate(self, *failures):
        """Chromium logs each failed request. These statuses and errors are meant to happen."""
        self.tolerated += [it if isinstance(it, str) else f"status of {it}" for it in failures]

    def close(self):
        self.context.close()
        faults = [it for it in self.complaints if not any(ok in it for ok in self.tolerated)]
        faults += [url for url in self.requests if not url.startswith(f"{self.origin}/")]
        assert not faults, faults

    def open(self, view="", namespace="", **query):
        self.page.goto(f"{self.origin}/{namespace}#/{view}?{urlencode(query)}".rstrip("?"))
        return self

    def log_in(self, user, namespace=None):
        """Opens the console of `namespace`, or of the user's own."""
        self.tolerate(401)
        self.open(namespace=namespace or user.namespace)
        self.submit("Log in", User=user.name, Password=user.password)
        expect(self.title).not_to_have_text("Log in")
        return self

    def poll(self):
        """Has the page poll now, as it does when its tab comes back into view."""
        self.page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")

    def watch(self, locator, pattern, meanwhile=lambda: None):
        """Calls `meanwhile` and polls, until the text of `locator` has `pattern`."""

        def is_shown():
            meanwhile()
            self.poll()
            return re.search(pattern, locator.inner_text())

        wait_for(is_shown, f"{pattern} in {locator}")

    @property
    def title(self):
        return self.page.get_by_role("heading", level=1)

    @property
    def main(self):
        return self.page.get_by_role("main")

    @property
    def dialog(self):
        return self.page.get_by_role("dialog")

    @property
    def toast(self):
        return self.page.locator(".toasts")

    @property
    def rows(self):
        return self.page.locator("tbody tr")

    @property
    def messages(self):
        return self.page.locator(".message")

    def row(self, text):
        return self.rows.filter(has_text=text)

    def card(self, title):
        return self.page.get_by_role("region", name=title, exact=True)

    def figure(self, label, within=None):
        """The value under a label, in the tiles or `within` something else."""
        scope = within or self.page.locator(".tiles")
        return scope.locator(f"dt:text-is('{label}') + dd")

    def box(self, name):
        """A filter or a destination in the picture of the flow."""
        return self.page.locator(".flow").get_by_title(name, exact=True)

    def button(self, label, within=None):
        return (within or self.page).get_by_role("button", name=label, exact=True)

    def field(self, label, within=None):
        return (within or self.page).get_by_label(label, exact=True)

    def submit(self, action, within=None, **fields):
        """Fills in the fields, whose labels have `_` for a space, and presses `action`."""
        for label, value in fields.items():
            self.field(label.replace("_", " "), within).fill(str(value))
        self.button(action, within).click()

    def act(self, label, action=None, within=None, **fields):
        """Presses a button, and answers the dialog that it opens."""
        self.button(label, within or self.main).click()
        self.submit(action or label, self.dialog, **fields)

    def delete(self):
        """Deletes what the page shows. A poll that is under way may find it gone."""
        self.tolerate(404)
        self.act("Delete")


# Playwright keeps an event loop running in this thread, so it must not outlive the module.
@pytest.fixture(scope="module")
def chromium():
    if not (path := shutil.which("chromium")):
        lacking("install chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@pytest.fixture
def tab(chromium, broker):
    tab = Tab(chromium, broker)
    yield tab
    tab.close()
