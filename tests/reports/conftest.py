import importlib
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from quickroll import QuickrollError
from tests.support.processes import require


@pytest.fixture(scope="module")
def chromium():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    require(program, "Chromium is not on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program, args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        )
        yield browser
        browser.close()


@pytest.fixture
def visit(chromium):
    """Opens a file with no network, and checks at the end that no script failed."""
    contexts, errors, requests = [], [], []

    def open_page(file, width=1200, height=800, **options):
        size = {"width": width, "height": height}
        contexts.append(chromium.new_context(offline=True, viewport=size, **options))
        page = contexts[-1].new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(Path(file).resolve().as_uri())
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not errors
    assert all(url.startswith(("file:", "data:")) for url in requests)


@pytest.fixture
def command(capsys):
    """Runs a command in this process, which is quicker than `cli`, and returns what it printed."""

    def run(name, *arguments, status=0):
        capsys.readouterr()
        try:
            result, printed = importlib.import_module(f"quickroll.cli.{name}").run(list(map(str, arguments))), None
        except QuickrollError as error:
            result, printed = 2, str(error)
        printed = printed or capsys.readouterr().out
        assert result == status, printed
        return printed

    return run
