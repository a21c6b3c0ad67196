"""The reports in headless Chromium. Screenshots are left in each test's folder."""

import json
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

import jaxrecon
from test_stored_results import stored

HOSTILE = "</script><script>alert(1)</script>"


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def opened(browser, tmp_path):
    """The page must raise no error, open no dialogue, and ask for no other file."""
    events, context = [], browser.new_context(offline=True)
    page = context.new_page()
    for kind in ("pageerror", "console", "dialog", "request"):
        page.on(kind, lambda event: events.append(getattr(event, "url", event)))

    def open_report(result):
        jaxrecon.save(result, tmp_path)
        page.goto((tmp_path / "report.html").as_uri())
        return page

    yield open_report
    page.screenshot(path=tmp_path / "report.png", full_page=True)
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert events == [page.url]
    context.close()


def test_a_source_s_answer_comes_first_and_names_stay_text(opened):
    result = stored("source")
    result.attrs["warnings"] = json.dumps([HOSTILE])
    page = opened(result)
    text = page.inner_text("body")
    parts = ["likeliest place", " UTC", " Bq", HOSTILE, "Where", "Inputs, settings and versions"]
    assert sorted(parts, key=text.index) == parts
    for name in ("<script>alert(1)</script>", "=1+1", "<b>Plant</b>"):
        assert name in text
    assert page.locator("script").count() == 0


def test_a_spectrum_zooms_switches_its_scale_and_sorts_its_table(opened):
    result = stored("spectrum")
    result.attrs["file"] = HOSTILE
    result["peaks"] = (
        result["peaks"]
        .to_dataset()
        .pipe(lambda peaks: peaks.assign(nuclide=peaks["note"].str.replace("^", HOSTILE)))
        .pipe(lambda peaks: peaks.assign(origin=peaks["note"].str.replace("^.*$", "gamma")))
    )
    page = opened(result)
    plot = page.locator("#plot")

    def labels():
        page.evaluate("new Promise(requestAnimationFrame)")
        return plot.get_attribute("aria-label").count(HOSTILE)

    def span(of="fit"):
        labels()
        return page.evaluate(f"{of}.scales.x.max - {of}.scales.x.min")

    def column(number):
        cells = page.locator(f"#peaks td:nth-child({number})").all_inner_texts()
        return [float(cell.split()[0]) for cell in cells]

    assert (labels(), span()) == (5, pytest.approx(99.6))
    box = page.locator(".u-over").first.bounding_box()
    page.mouse.move(box["x"] + 0.4 * box["width"], box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.6 * box["width"], box["y"] + 50, steps=3)
    page.mouse.up()
    assert (labels(), span(), span("residuals")) == (1, *[pytest.approx(20, abs=0.5)] * 2)

    logarithmic = plot.screenshot()
    page.get_by_label("Logarithmic").uncheck()
    assert (page.evaluate("fit.scales.y.distr"), span()) == (1, pytest.approx(20, abs=0.5))
    assert plot.screenshot() != logarithmic
    page.get_by_role("button", name="Show all").click()
    assert labels() == 5

    areas, heading = column(4), page.locator("#peaks th", has_text="Area")
    heading.click()
    assert column(4) == sorted(areas) != areas
    heading.click()
    expect(heading).to_have_attribute("aria-sort", "descending")
    assert column(4) == sorted(areas, reverse=True)
    page.locator("#peaks tbody tr").first.click()
    labels()
    assert page.evaluate("fit.scales.x.min") < column(2)[0] < page.evaluate("fit.scales.x.max")
    assert span() < 40
