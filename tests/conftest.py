import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from cmiml_numba.data.synthetic import digit_bags
from cmiml_numba.photos.encoding import network
from examples.make_photos import make_photos
from tests.programs import program_or_skip

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CMIML_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def without_torch(request, monkeypatch):
    """So that no test depends on whether the deep extra is installed."""

    def missing():
        raise ImportError("the deep extra is needed")

    if not request.node.get_closest_marker("deep"):
        monkeypatch.setattr(network, "check_extra", missing)
        monkeypatch.setitem(sys.modules, "transformers", None)


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets. Once CMIML_DATA names one, a missing file fails a test."""
    if not os.environ.get("CMIML_DATA"):
        pytest.skip("set CMIML_DATA to test on the real data sets")
    folder = Path(os.environ["CMIML_DATA"]).resolve()
    assert folder.is_dir(), f"CMIML_DATA names no folder: {folder}"
    return folder


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request, tmp_path_factory):
    """Those on the path. Once CMIML_BROWSER or CMIML_FIREFOX names a program, its absence fails a test."""
    from playwright.sync_api import sync_playwright

    if request.param == "chromium":
        options = {"executable_path": program_or_skip("chromium", "CMIML_BROWSER")}
    else:
        options = {
            "executable_path": program_or_skip("firefox-esr", "CMIML_FIREFOX"),
            "channel": "moz-firefox",
        }
    with sync_playwright() as playwright, getattr(playwright, request.param).launch(**options) as browser:
        yield browser


@pytest.fixture
def page(browser):
    """A tab that has no network, and in which no script may fail."""
    errors = []
    with browser.new_page(offline=True) as page:
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert errors == []


@pytest.fixture(scope="session")
def digits():
    return digit_bags(150)


@pytest.fixture(scope="session")
def album(tmp_path_factory):
    """A folder with ``photos/`` and ``tags.csv``."""
    folder = tmp_path_factory.mktemp("album")
    make_photos(folder, 30)
    return folder


@pytest.fixture
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
