"""The report's page in a real browser."""

import shutil

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect, sync_playwright

from report_days import FAILED_OP, Days, shapes_of, slowed, with_comparison
from support import lacking

pytestmark = pytest.mark.thorough

DESKTOP, TABLET, PHONE = 1280, 900, 360
MANY = [4, 64, *range(128, 128 + 8 * 118, 8)]


def stream_k_wins_on_4(kernel, problem):
    return problem.sizes["m"] / 10 * (1 + ((kernel.op == "gemm_streamk") != (problem.sizes["m"] == 4)))


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    """Each report's address."""
    few = Days(tmp_path_factory.mktemp("few"))
    few.tune("first", stages=1)
    few.tune("sound", stages=[1, 2], edit=lambda final: with_comparison(final, 256, vendor_missed_tolerance=True))
    flags = {"hipcc": {"flags": "-O1"}}
    few.tune("regressed", clock=slowed, edit=lambda final: replace(final, failed_ops=[FAILED_OP]), compilers=flags)

    many = Days(tmp_path_factory.mktemp("many"), shapes_of(MANY[:36]), {MANY[-1]: 1e3}, group_m=1)
    both = {"ops": ["gemm_universal", "gemm_streamk"], "budget": 12, "clock": stream_k_wins_on_4}
    many.tune("some", **both)
    many.project.write("shapes.csv", shapes_of(MANY))
    many.tune("many", **both)

    emulated = Days(tmp_path_factory.mktemp("emulated"), shapes_of(MANY[:60]), target="emu-gfx942", group_m=1)
    emulated.tune("emulated")
    folders = {name: days.project.results(name) for days in (few, many, emulated) for name in days.findings}
    return {name: (folder / "report.html").as_uri() for name, folder in folders.items()}


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        lacking("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser, reports):
    """No page may complain, or fetch anything but reports."""
    page, requests, complaints = browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda complaint: complaints.append(complaint))

    def visit(name, width=DESKTOP):
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(reports[name])
        return page

    yield visit
    page.close()
    assert (complaints, [url for url in requests if url.partition("#")[0] not in reports.values()]) == ([], [])


def heights(page):
    return [int(row.split()[0]) for row in page.locator("#table tbody tr:visible").all_inner_texts()]


def is_uncovered(element):
    """Whether both its left end and its right end are on the screen and on top."""
    return element.evaluate(
        """element => {
          const box = element.getClientRects()[0];
          const found = [box.left + 2, box.right - 2].map(x => document.elementFromPoint(x, box.top + box.height / 2));
          return found.every(each => element.contains(each));
        }"""
    )


@pytest.mark.parametrize("width", [DESKTOP, PHONE])
def test_the_table_sorts_and_filters(visit, width):
    page = visit("sound", width)
    assert heights(page) == [64, 1024, 256]
    for heading, order in (
        ("Time, µs", [64, 256, 1024]),
        ("Vendor ratio", [1024, 256, 64]),
        ("Calls", [1024, 256, 64]),
        ("Problem", [64, 256, 1024]),
    ):
        for expected in (order, order[::-1]):
            page.get_by_role("button", name=heading, exact=True).click()
            assert heights(page) == expected
    page.fill("#words", "FP16 64x512")
    assert (heights(page), page.inner_text("#shown")) == ([64], "1 of 3")
    page.fill("#words", "")
    page.select_option("#kind", "loss")
    assert heights(page) == [1024]


@pytest.mark.parametrize("width", [DESKTOP, 1160, TABLET, PHONE])
def test_no_report_is_wider_than_the_screen(visit, reports, width):
    for name in reports:
        page = visit(name, width)
        sections = page.locator("section").evaluate_all("all => all.map(section => section.id)")
        assert sections == ["library", "problems", "tuning", "failures", "provenance"]
        assert page.evaluate("document.documentElement.scrollWidth") <= width, name


@pytest.mark.parametrize("width", [DESKTOP, PHONE])
def test_the_first_screen_has_the_date_and_the_verdict(visit, width):
    for name, texts in {
        "sound": ["2026-03-02 06:30 UTC", "vendorBLAS 1.2.3", "Safe to ship: no regressions", "down to 0.75"],
        "regressed": ["Not safe to ship: 3 regressions", "64x512x256 fp16 rcr is 50% slower", "op rmsnorm failed"],
    }.items():
        page = visit(name, width)
        for text in texts:
            expect(page.locator("header").get_by_text(text).first).to_be_in_viewport(ratio=1)


def test_calls_and_an_outlier_are_on_the_first_screen(visit):
    page = visit("sound")
    expect(page.get_by_text("13 calls take 0.218 ms")).to_be_in_viewport()
    card = page.locator(".card", has_text="vendorBLAS, by the calls' total time")
    expect(card).to_be_in_viewport(ratio=1)
    assert (card.locator("b").inner_text()[:5], card.locator(".outlier strong").inner_text()[:5]) == ("1.176", "0.833")
    assert page.locator("#table tbody td:nth-child(8)").all_inner_texts() == ["10", "1", "2"]


def test_failed_kernels_and_ops_have_their_commands_and_their_messages_stay_text(visit):
    page = visit("regressed")
    page.locator("#shipping").get_by_role("link", name="The op rmsnorm failed").click()
    expect(page.get_by_role("heading", name="The op rmsnorm failed: compile_error")).to_be_in_viewport()
    assert "</pre><script>alert(1)</script>" in page.inner_text("#failures")
    group = visit("first").locator(".failure", has_text="8 wrong")
    group.get_by_text("Replay the other 7").click()
    assert group.inner_text().count("tiletune repro gemm_universal_fp16_rcr_tiled_32x64x32") == 8


def test_a_row_whose_baseline_missed_the_tolerance_is_marked(visit):
    page = visit("sound")
    assert ["†" in row for row in page.locator("#table tbody tr").all_inner_texts()] == [False, False, True]
    page.select_option("#kind", "inexact")
    assert heights(page) == [256]


def test_the_filter_matches_whole_sizes_and_the_names_that_are_shown(visit):
    page = visit("many")
    shown = page.locator("#table tbody code").first.inner_text()
    assert shown.startswith("gemm_streamk_tiled_")
    for words, expected in {
        "4x512x256": [4],
        "4 \N{MULTIPLICATION SIGN} 512 \N{MULTIPLICATION SIGN} 256 fp16 rcr": [4],
        "4x512x25": [],
        "4x": [4],
        "64": [64],
        "16": [],
        "512x256": MANY,
        shown: [4],
        "gemm_streamk_fp16_rcr": [4],
        "(.*": [],
    }.items():
        page.fill("#words", words)
        assert heights(page) == expected, words
    page.fill("#words", shown.split("_")[3])  # a tile
    assert 4 in heights(page)


@pytest.mark.parametrize("follows_a_link", [False, True])
def test_the_filter_and_the_order_survive_back(visit, follows_a_link):
    page = visit("sound")
    page.get_by_role("button", name="Time, µs").click()
    page.select_option("#kind", "changed")
    page.fill("#words", "1024")
    if follows_a_link:
        page.get_by_role("link", name="What failed?").click()
        page.wait_for_function("() => location.hash && history.state")
    visit("first").go_back()
    expect(page.locator("#shown")).to_have_text("1 of 3")
    assert (page.input_value("#words"), page.input_value("#kind"), heights(page)) == ("1024", "changed", [1024])
    page.fill("#words", "")
    assert heights(page) == [64, 256, 1024]


@pytest.mark.parametrize("width", [DESKTOP, PHONE])
@pytest.mark.parametrize("name", ["many", "emulated"])
def test_the_headings_and_the_winner_are_in_view_far_down_the_table(visit, name, width):
    page = visit(name, width)
    row = page.locator("#table tbody tr").nth(50)
    row.evaluate("row => row.scrollIntoView({block: 'center'})")
    page.locator("#table").evaluate("table => table.parentNode.scrollBy(9999, 0)")
    wanted = [row.locator(".name"), row.locator("code"), *page.locator("#headings button").all()]
    if name == "emulated":
        wanted.append(page.locator("#table").get_by_text("these times say nothing about a GPU"))
    assert list(map(is_uncovered, wanted)) == [True] * len(wanted)


def test_a_trend_whose_problems_change_says_how_many_it_compares(visit):
    page = visit("many")
    assert page.inner_text("#shown") == "120 of 120"
    trend = page.locator("figure", has_text="Trend over runs")
    texts = set(trend.locator("text").all_text_contents())
    assert texts >= {"some", "many", "On the 36 problems that these runs share"}
    assert "That leaves out 84 problems of this run" in trend.inner_text()


@pytest.mark.parametrize("name", ["sound", "many"])
def test_the_roofline_s_labels_name_problems_and_do_not_overlap(visit, name):
    labels = visit(name).locator("figure", has_text="Roofline").locator("text", has_text="x512x256 fp16").all()
    assert labels[0].text_content() == f"{1024 if name == 'sound' else MANY[-1]}x512x256 fp16"
    boxes = [label.bounding_box() for label in labels]
    for place, one in enumerate(boxes):
        for other in boxes[:place]:
            left, right = sorted((one, other), key=lambda box: box["x"])
            assert left["x"] + left["width"] <= right["x"] or abs(one["y"] - other["y"]) > 0.8 * one["height"]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_page_and_its_figures_follow_the_reader_s_colours(visit, scheme):
    def is_light(selector, paint):
        colour = page.locator(selector).first.evaluate("(each, paint) => getComputedStyle(each)[paint]", paint)
        return int(colour.removeprefix("rgb(").partition(",")[0]) > 128

    page = visit("sound")
    page.emulate_media(color_scheme=scheme)
    grounds = [is_light(part, "backgroundColor") for part in ("body", "thead")] + [is_light("svg g path", "fill")]
    inks = [is_light("body", "color"), is_light("svg text", "fill")]
    assert (grounds, inks) == ([scheme == "light"] * 3, [scheme == "dark"] * 2)
