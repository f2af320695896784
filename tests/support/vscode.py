"""A VS Code window, driven by keyboard and mouse as its user would."""

import contextlib
import os
import re
import shutil

from playwright.sync_api import TimeoutError as TimedOut
from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = int(os.environ.get("PYTEST_PATIENCE_MS", 90_000))
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
# A comment thread holds an editor too, whose lines are not the document's.
OWN_LINES = ":scope > .overflow-guard > .monaco-scrollable-element > .lines-content > .view-lines"
VISIBLE_TEXT = """lines => [...lines.children]
    .sort((a, b) => a.offsetTop - b.offsetTop).map(line => line.textContent.replaceAll("\\u00a0", " ")).join("\\n")"""


@contextlib.contextmanager
def chromium():
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[*QUIET, "--no-first-run"])


class Window:
    @classmethod
    def at(cls, browser, url):
        context = browser.new_context(viewport={"width": 1400, "height": 860})
        context.set_default_timeout(PATIENCE_MS)
        context.route(re.compile(r"^https?://(?!127\.0\.0\.1[:/])"), lambda route: route.abort())
        page = context.new_page()
        page.goto(url)
        return cls(page)

    def __init__(self, page):
        self.page = page
        self.keyboard = self.page.keyboard
        self.status = self.page.locator('[id="agentd.agentd.status"]')
        self.input = self.page.locator(".quick-input-box input")
        self.editor = self.page.locator(".editor-group-container.active .editor-instance > .monaco-editor")
        self.squiggles = self.editor.locator(".squiggly-error, .squiggly-warning")
        self.thread = self.page.locator(".editor-group-container.active .review-widget:visible").first
        self.sidebar = self.page.locator(".part.sidebar")
        self.terminal = self.page.locator(".terminal-wrapper.active")
        self.diff = self.page.locator(".monaco-diff-editor").first
        self.webview = self.page.locator("iframe.webview:visible").first.content_frame.frame_locator("#active-frame")
        self.request = self.webview.locator("#request")

    def until(self, condition):
        for _ in range(PATIENCE_MS // 100):
            if value := condition():
                return value
            self.page.wait_for_timeout(100)
        raise AssertionError("it did not happen in time")

    def insist(self, act, shown):
        """For a list that VS Code fills once, from whatever has loaded by the time it opens."""

        def appeared():
            act()
            with contextlib.suppress(TimedOut):
                shown.wait_for(timeout=5000)
                return True
            self.keyboard.press("Escape")
            return False

        assert any(appeared() for _ in range(PATIENCE_MS // 5000)), f"{shown} did not appear"

    def trust(self):
        self.page.locator('[id="status.workspaceTrust"]').click()
        self.page.get_by_role("button", name="Trust", exact=True).click()
        expect(self.page.locator('[id="status.workspaceTrust"]')).to_be_hidden()
        self.page.get_by_role("button", name="Close Modal Editor").click()

    def choice(self, label):
        return self.page.locator(".quick-input-list .label-name").get_by_text(label, exact=True).first

    def _go_to(self, query, label):
        def search():
            self.page.locator(".command-center-quick-pick").click()
            self.input.fill(query)

        self.insist(search, self.choice(label))
        self.choice(label).click()

    def run(self, command):
        self._go_to(f">{command}", command)

    def open(self, name):
        self._go_to(name, name)
        self.enter(f"/{name}$")

    def enter(self, uri_pattern):
        """Waits for a document to be the active one, and gives it the keyboard."""
        expect(self.editor).to_have_attribute("data-uri", re.compile(uri_pattern))
        self.editor.locator(f"{OWN_LINES} > .view-line").first.click()

    def press(self, *keys):
        for key in keys:
            self.keyboard.press(key)

    def go_to_line(self, number):
        self.press("Control+Home", *["ArrowDown"] * (number - 1), "End")

    def answer(self, prompt, words):
        expect(self.page.locator(".quick-input-message")).to_contain_text(prompt)
        self.input.fill(words)
        self.input.press("Enter")

    def in_terminal(self, command):
        self.run("Terminal: Create New Terminal")
        self.answer_in_terminal(re.compile("[$#]"), f"{command} && exit")
        expect(self.terminal).to_be_hidden()

    def answer_in_terminal(self, prompt, words):
        expect(self.terminal.locator(".xterm-rows")).to_contain_text(prompt)
        self.terminal.locator("textarea").press_sequentially(f"{words}\n")

    def close_terminal(self):
        self.answer_in_terminal("Press Enter", "")
        expect(self.terminal).to_be_hidden()

    def offered(self, title):
        """Opens the code action menu at the cursor, and returns one of its rows."""
        row = self.page.locator(".action-widget .monaco-list-row", has_text=title).first
        self._open_menu = lambda: self.insist(lambda: self.keyboard.press("Control+."), row)
        self._open_menu()
        return row

    def choose(self, row):
        """A menu ignores clicks just after it opens and until the mouse has moved, and closes if the layout changes."""
        for _ in range(PATIENCE_MS // 5000):
            try:
                row.hover(force=True, timeout=5000)
                row.click(timeout=5000)
            except TimedOut:
                if not row.is_visible():
                    self._open_menu()
                continue
            with contextlib.suppress(TimedOut):
                row.wait_for(state="hidden", timeout=3000)
                return
        raise AssertionError(f"{row} could not be chosen")

    def text(self):
        return self.editor.locator(OWN_LINES).evaluate(VISIBLE_TEXT)

    def shows(self, text):
        try:
            self.until(lambda: self.text() == text)
        except AssertionError:
            raise AssertionError(f"{self.text()!r} is not {text!r}") from None

    def tab(self, label):
        return self.page.locator(".tabs-container .tab", has_text=label)

    def toast(self, words):
        """A toast fades after ten seconds, so wait for it before anything else that its cause brings about."""
        return self.page.locator(".notification-toast", has_text=words).first

    def click_in_toast(self, words, button):
        self.toast(words).get_by_role("button", name=button, exact=True).click()

    def row(self, words):
        return self.page.locator(".sidebar .monaco-list-row", has_text=words)

    def act_on(self, row, action):
        """No row of the same list may be about to come or go, or VS Code would forget which one was clicked."""
        # A row shows its buttons while the mouse is on it, and it moves away if the message above it grows.
        self.until(lambda: row.hover() or row.get_by_role("button", name=action).is_visible())
        row.get_by_role("button", name=action, include_hidden=True).dispatch_event("click")

    def in_menu(self, row, action):
        """Opens a row's context menu, and returns one of its items."""
        self._open_menu = lambda: row.click(button="right")
        self._open_menu()
        item = self.page.get_by_role("menuitem", name=action)
        expect(item).to_be_visible()
        return item

    def point_in_diff(self, words, side="modified"):
        """Puts the cursor on a line of one side of a preview."""
        self.page.locator(f".monaco-diff-editor .editor.{side} .view-lines > .view-line", has_text=words).first.click()

    def click_in_request(self, label):
        self.webview.get_by_role("button", name=label, exact=True).click()

    def close_everything(self):
        self.press("Escape")
        while self.page.locator(".tabs-container .tab").count():
            self.run("View: Revert and Close Editor")
        self.run("Notifications: Clear All Notifications")
