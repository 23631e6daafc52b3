"""The viewer in Chromium."""

import shutil
from base64 import b64decode

import cv2
import numpy as np
import pytest
from imaging.made_files import SCAN, save_series
from playwright.sync_api import expect, sync_playwright
from web.served import added, film, scored

from pleura.datasets.loading import load_data

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
PATIENCE = 60_000  # ms
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        no_other_host = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=[no_other_host, "--disable-gpu"])


@pytest.fixture
def visit(browser):
    """Opens a page of a server. A script error, a blocked load or a request elsewhere fails the test."""
    faults = []

    def opened(client, path="/", size=(1280, 720), **device):
        page = browser.new_page(viewport={"width": size[0], "height": size[1]}, **device)
        page.set_default_timeout(PATIENCE)
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda sent: f"//127.0.0.1:{client.port}/" in sent.url or faults.append(sent.url))
        page.goto(f"http://127.0.0.1:{client.port}{path}")
        return page

    yield opened
    for context in browser.contexts:
        context.close()
    assert not faults


def drawn(page):
    """The stage's pixels as RGBA, once all has been loaded and drawn."""
    expect(page.locator("#readout")).to_contain_text("zoom")
    page.evaluate("new Promise(requestAnimationFrame)")
    expect(page.locator("#canvas")).to_have_attribute("aria-busy", "false")
    uri = page.evaluate("document.getElementById('canvas').toDataURL()")
    picture = cv2.imdecode(np.frombuffer(b64decode(uri.split(",")[1]), np.uint8), cv2.IMREAD_UNCHANGED)
    return picture[..., [2, 1, 0, 3]].astype(int)


def bounds(mask):
    rows, columns = np.nonzero(mask)
    return np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])


def centre(mask):
    return np.mean(np.nonzero(mask), axis=1)[::-1] + 0.5


def plant(client):
    client.put("/api/viewer/model", params={"name": "planted"})


def test_from_a_folder_to_labels_that_train(client, visit, tmp_path):
    ward = tmp_path / "ward"
    (ward / "icu").mkdir(parents=True)
    markup = "<img src=x onerror=alert(1)>.png"
    noise = cv2.imencode(".png", np.random.default_rng(0).integers(0, 255, (99, 99), np.uint8))[1].tobytes()
    files = {
        "a.png": film(4),
        "icu/a.png": film(1, "Spot"),
        markup: b"broken",
        "noise.png": noise,
        "notes.txt": b"?",
    }
    for name, content in files.items():
        (ward / name).write_bytes(content)
    page = visit(client)
    page.set_input_files("#folder", ward)
    expect(page.locator("#messages")).to_contain_text("Passed over 1 file")
    expect(page.locator(".case .outcome")).to_contain_text(
        ["Spot", "Nothing over", "Refused: ", "Unreadable: not an"]
    )
    expect(page.locator(".case.error .name")).to_contain_text(markup)
    expect(page.locator(".finding.chosen")).to_contain_text("Spot")
    expect(page.locator(".finding.not-assessed")).to_contain_text("Rumournot assessed")

    page.keyboard.press("a")
    page.keyboard.press("j")
    expect(page.locator("#about")).to_contain_text("ward/a.png")
    page.get_by_label("Reject Hole").click()
    expect(page.locator(".reviewed")).to_have_count(2)
    page.reload()
    expect(page.get_by_label("Reject Hole")).to_have_attribute("aria-pressed", "true")
    page.select_option("#filter", "finding:spot")
    expect(page.locator(".case")).to_have_count(1)
    expect(page.get_by_label("Accept Spot")).to_have_attribute("aria-pressed", "true")

    page.click("#open-downloads")
    with page.expect_download() as download:
        page.click("[data-file='labels.csv']")
    download.value.save_as(ward / "labels.csv")
    manifest = load_data(ward / "labels.csv")
    by_path = dict(zip(manifest.paths, manifest.labels, strict=True))
    assert manifest.classes == ("Hole", "Spot")
    np.testing.assert_equal(by_path, {f"{ward}/a.png": [0, np.nan], f"{ward}/icu/a.png": [np.nan, 1]})

    page.select_option("#filter", "unscored")
    page.get_by_text("Score it anyway").click()
    expect(page.locator("#findings")).to_contain_text("by force")
    expect(page.locator(".case:has-text('noise')")).to_contain_text("Refused, scored by force")
    page.select_option("#model", "one-label")
    page.select_option("#filter", "")
    page.click(".case:has-text('icu')")
    expect(page.locator("#scored-by")).to_have_text("one-label")
    page.click("#open-card")
    expect(page.locator("#card")).to_contain_text("one-labelMade with the recipe znet")


@pytest.mark.parametrize(("width", "height"), [(900, 400), (400, 900)])
def test_heat_and_boxes_lie_on_their_pixels(client, visit, width, height):
    pixels = np.full((height, width), 100, np.uint8)
    pixels[height // 4 - 10 : height // 4 + 10, 3 * width // 4 - 10 : 3 * width // 4 + 10] = 255
    plant(client)
    [case] = added(client, {"a.png": cv2.imencode(".png", pixels)[1].tobytes()})
    [box] = client.get(f"/api/viewer/cases/{case}").json()["findings"][0]["boxes"]
    page = visit(client)
    left, top, right, bottom = bounds(drawn(page)[..., 3] > 127)
    assert (right - left) / (bottom - top) == pytest.approx(width / height, rel=0.01)

    for zoomed in (False, True):
        stage = page.locator("#canvas").bounding_box()
        if zoomed:
            page.mouse.move(
                stage["x"] + left + 0.75 * (right - left), stage["y"] + top + 0.25 * (bottom - top)
            )
            page.mouse.wheel(0, -350)
            page.mouse.down()
            page.mouse.move(stage["x"] + stage["width"] / 2, stage["y"] + stage["height"] / 2)
            page.mouse.up()
        page.keyboard.press("h")
        red, green, _, _ = np.moveaxis(drawn(page), -1, 0)
        mark, edges = red > 180, bounds(green - red > 60)
        page.keyboard.press("h")
        page.keyboard.press("b")
        red, _, blue, _ = np.moveaxis(drawn(page), -1, 0)
        page.keyboard.press("b")

        scale = (right - left) / width * (np.exp(0.7) if zoomed else 1)
        assert mark.sum() == pytest.approx((20 * scale) ** 2, rel=0.15)
        assert centre(red - blue > 30) == pytest.approx(centre(mark), abs=1.5)
        corners = [[box["x"], box["y"]], [box["x"] + box["width"], box["y"] + box["height"]]]
        expected = centre(mark) + scale * np.subtract(corners, [0.75 * width, 0.25 * height])
        assert edges == pytest.approx(expected.ravel(), abs=2)


def test_a_narrow_window_tells_neighbouring_16_bit_values_apart(client, visit):
    pixels = np.tile(np.linspace(0, 65535, 200).astype(np.uint16), (200, 1))
    pixels[:120] = np.repeat([32750, 32790], 100)
    plant(client)
    added(client, {"a.png": cv2.imencode(".png", pixels)[1].tobytes()})
    page = visit(client)
    expect(page.locator("#legend")).to_contain_text("Spot")
    expect(page.locator(".similar figure")).to_have_text(
        ["Spotsimilarity 0.93", "<i>Hole</i>similarity 0.71"]
    )
    expect(page.locator(".similar img")).to_have_js_property("naturalWidth", 160)
    page.keyboard.press("Escape")

    def step():
        row = drawn(page)[300, :, 0]
        return row[len(row) // 2 + 20] - row[len(row) // 2 - 20]

    assert step() <= 1
    for _ in range(2):
        page.mouse.move(940, 300)
        page.mouse.down(button="right")
        page.mouse.move(280, 300)
        page.mouse.up(button="right")
    assert step() > 80
    page.keyboard.press("i")
    assert step() < -80


def test_a_dropped_scan_is_one_case_whose_slider_jumps_to_nodules(client, visit, tmp_path):
    scan = np.zeros_like(SCAN) + np.arange(-900, -400, 100, dtype=np.int16)[:, None, None]
    files = save_series(tmp_path / "study" / "ct", scan)
    (tmp_path / "study" / "film.png").write_bytes(film(1))
    plant(client)
    page = visit(client)
    expect(page.locator("#tally")).to_have_text("0 cases")
    devtools = page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(tmp_path / "study")], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        devtools.send("Input.dispatchDragEvent", {"type": kind, "x": 600, "y": 300, "data": data})
    expect(page.locator(".case")).to_contain_text(["5 slices", "film.png"])
    assert sorted(line["name"] for line in scored(client)) == ["study/ct", "study/film.png"]

    def shows(index):
        expect(page.locator("#slice-number")).to_have_text(f"Slice {index}")
        expect(page.locator("#readout")).to_contain_text(f": {scan[index, 0, 0]} HU")

    page.mouse.move(600, 300)
    shows(3)
    page.keyboard.press("n")
    shows(0)
    page.keyboard.press("ArrowRight")
    shows(1)
    page.get_by_text("The heat map is on slice 3").click()
    page.mouse.move(600, 300)
    shows(3)
    expect(page.locator("#elsewhere")).to_be_hidden()
    expect(page.locator("#sides")).to_be_visible()
    page.keyboard.press("ArrowRight")
    page.get_by_label("Accept nodule").click()
    expect(page.locator(".present")).to_have_text("present, slice 4")
    assert (
        client.get("/api/viewer/downloads/labels.csv")
        .text.split()[1]
        .startswith(f"study/ct/{files[4].name},")
    )
    page.get_by_label("Nodule 1").click()
    page.mouse.move(600, 300)
    shows(3)
    page.select_option("#preset", "Soft tissue")
    expect(page.locator("#readout")).to_contain_text("L 40 HU W 400 HU")


def test_the_keys_review_the_case_that_was_open_before_the_filter_changed(client, visit):
    added(client, {"a.png": film(1, "Spot"), "b.png": film(4)})
    page = visit(client)
    page.click(".case:has-text('b.png')")
    expect(page.locator(".finding")).to_have_count(3)
    page.select_option("#filter", "unreviewed")
    page.keyboard.press("a")
    expect(page.locator("#messages")).to_contain_text("Choose a finding first")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("r")
    expect(page.locator(".case:has(.reviewed)")).to_contain_text("b.png")
    page.select_option("#filter", "flagged")
    expect(page.locator("#about")).to_contain_text("a.png")


def test_tabs_share_reviews_and_one_that_is_not_saved_says_so(serve, visit):
    client = serve()
    added(client, {"a.png": film(1, "Spot")})
    one, other = visit(client), visit(client)
    one.get_by_label("Accept Spot").click()
    other.get_by_label("Reject Hole").click()
    for page in (one, other):
        expect(page.locator(".verdict[aria-pressed=true]")).to_have_count(2)
    other.close()

    client.stop()
    one.get_by_label("Accept Hole").click()
    expect(one.locator("#messages")).to_contain_text("The review of Hole in a.png was not saved.")
    expect(one.get_by_label("Accept Hole")).to_have_attribute("aria-pressed", "false")
    serve(port=client.port)
    expect(one.locator("#tally")).to_have_text("0 cases")
    one.set_input_files("#files", {"name": "a.png", "mimeType": "image/png", "buffer": film(1, "Spot")})
    expect(one.locator(".verdict[aria-pressed=true]")).to_have_count(2)


def test_a_tablet_with_a_token_opens_the_sample_and_pinches(serve, visit):
    client = serve(token="a-token-for-these-tests")
    page = visit(client, size=(768, 1024), has_touch=True, is_mobile=True)
    expect(page.locator("#connection")).to_contain_text("token")
    page.goto(f"{page.url}#token=a-token-for-these-tests")
    page.select_option("#model", "planted")
    page.tap("#sample")
    expect(page.locator("#about")).to_have_text("RG1.dcm1841 \N{MULTIPLICATION SIGN} 1955")
    assert "token" not in page.url
    for part in ("#open-help", "#canvas", "#opacity", ".case", ".reject"):
        expect(page.locator(part)).to_be_in_viewport(ratio=0.99)

    def zoom():
        drawn(page)
        return float(page.inner_text("#readout").split("zoom ")[1].split()[0])

    before, devtools = zoom(), page.context.new_cdp_session(page)
    for kind, apart in (("touchStart", 50), ("touchMove", 150), ("touchEnd", None)):
        fingers = [{"x": 384 + side * apart, "y": 300} for side in (-1, 1)] if apart else []
        devtools.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    assert zoom() == pytest.approx(3 * before, rel=0.05)


def test_the_api_page_loads_from_the_server_alone(client, visit):
    expect(visit(client, "/docs").locator(".opblock-summary-path").first).to_have_text("/api/predict")
