"""The built manual works from disk, its build refuses broken links, and its API page is that of today's source."""

import shutil

import pytest
from playwright.sync_api import expect
from sphinx.cmd.build import build_main

import quickroll
from bench.standins import ROOT
from scripts import api_page

pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")  # MyST's own.


def build(source, site):
    return build_main(["--quiet", "--fail-on-warning", "--no-color", str(source), str(site)])


def test_search_leads_to_a_page_with_no_network(visit, tmp_path):
    """`visit` also fails on any request to a host."""
    assert build(ROOT / "docs", tmp_path / "site") == 0
    page = visit(tmp_path / "site/how-to/own-policy.html", width=1400)
    expect(page.locator(".code-block-caption", has_text="Output").first).to_be_visible()

    page.get_by_placeholder("Search").fill("VecNormalize")
    page.keyboard.press("Enter")
    page.locator("#search-results a[href^='stable-baselines3.html']").first.click()
    expect(page.locator("h1")).to_contain_text("Stable-Baselines3")

    page.get_by_placeholder("Search").fill("trust_remote_code")
    page.keyboard.press("Enter")
    page.locator("#search-results a[href^='commands.html']").first.click()
    expect(page.get_by_role("heading", name="quickroll doctor")).to_be_attached()
    expect(page.locator("#flags-of-libero")).to_contain_text("--env.camera_name_mapping")
    for path in (tmp_path / "site").rglob("*.html"):
        assert 'src="http' not in path.read_text(), path


def test_the_build_fails_on_each_broken_link_and_on_a_page_that_is_not_listed(tmp_path, capsys):
    source = tmp_path / "docs"
    source.mkdir()
    for name in ("conf.py", "manual.css"):
        shutil.copy(ROOT / "docs" / name, source)
    (source / "index.md").write_text("# Index\n\n## Pages\n\n- [Listed](listed.md)\n")
    (source / "listed.md").write_text(
        "# Listed\n\n[a](gone.md) [b](index.md#no-heading) [c](#not-here) ![d](lost.png) [sound](index.md#pages)\n"
    )
    (source / "unlisted.md").write_text("# Unlisted\n")
    assert build(source, tmp_path / "site") == 1
    warnings = [line for line in capsys.readouterr().err.splitlines() if "WARNING" in line]
    for name in ("gone", "no-heading", "not-here", "lost.png", "unlisted.md"):
        assert any(name in line for line in warnings), name
    assert not any("'pages'" in line for line in warnings)


@pytest.fixture(scope="module")
def api():
    return api_page.page()


def test_the_api_page_is_up_to_date(api):
    assert api_page.PAGE.read_text() == api, "Run `make api-page`."


def test_the_api_page_has_every_public_name_with_its_methods(api):
    assert all(f"\n## {name}\n" in api for name in quickroll.__all__)
    assert "### Simulator.reset\n\n```python\nreset(index: int, seed: int) -> None\n```" in api
    assert "- `batch_size`: The largest number of observations" in api
