"""Driving the pages in a browser, from ``file://``."""

from pathlib import Path

DESKTOP, PHONE = {"width": 1280, "height": 720}, {"width": 390, "height": 720}


def open_page(page, path, address=""):
    page.goto("about:blank")
    page.goto(Path(path).resolve().as_uri() + address)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def save_decisions(page):
    """Press Save, put the file in the working folder, and return its text."""
    button = page.get_by_role("button", name="Save decisions.csv")
    if page.context.browser.browser_type.name == "chromium":
        with page.expect_download() as download:
            button.click()
        download.value.save_as("decisions.csv")
    else:
        # Playwright does not see Firefox's downloads, so the link's content is taken instead.
        page.evaluate(
            "() => { HTMLAnchorElement.prototype.click = function () { window.sent = fetch(this.href); }; }"
        )
        button.click()
        content = page.evaluate("async () => [...new Uint8Array(await (await window.sent).arrayBuffer())]")
        Path("decisions.csv").write_bytes(bytes(content))
    return Path("decisions.csv").read_text("utf-8-sig")


def double_click(page, selector):
    if page.context.browser.browser_type.name == "chromium":
        page.dblclick(selector)
    else:
        # Firefox does not count the clicks of its remote control, as it does a mouse's.
        page.click(selector)
        page.dispatch_event(selector, "click", {"detail": 2})
