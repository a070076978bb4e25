"""The report and the explorer, driven in a real browser."""

import contextlib
import csv
import re
import subprocess
import sys

import pyarrow.csv
import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select

from mfspark.cli import main
from tests.platforms.browser import Browser

pytestmark = pytest.mark.platform
TRICKS = (
    "</script><script>window.ran=1</script>",
    "<b>bold</b>",
    '<img src="x" onerror="ran=1">&lt; $x$',
)
SCENE = "#space"


@pytest.fixture
def browser():
    with Browser() as opened:
        yield opened


@pytest.fixture
def files(tmp_path, table):
    """Every title, colour and user id has markup in it."""
    users = pyarrow.array([f"<i>{user}" for user in table["user"].to_pylist()])
    pyarrow.csv.write_csv(table.set_column(0, "user", users), tmp_path / "ratings.csv")
    with open(tmp_path / "titles.csv", "w") as file:
        rows = [(item, f"{TRICKS[item % 3]} {item}", f"<u>{item % 2}") for item in range(30)]
        csv.writer(file).writerows([("item_id", "title", "kind"), *rows])
    return f"{tmp_path}/ratings.csv", ["--titles", f"{tmp_path}/titles.csv", "--colour-col", "kind"]


def assert_hover_is_text(browser, plot, solid=True):
    shown = browser.hover(plot, solid)
    assert shown.rpartition(" ")[0] in TRICKS
    return shown


def assert_turns(browser, plot):
    before = browser.eye(plot)
    # A drag is lost on a scene that is still being set up.
    browser.until(lambda: browser.turn(plot) or browser.eye(plot) != pytest.approx(before, abs=0.1))


def test_the_report(spark, browser, files, tmp_path):
    (ratings, titles), model, page = files, f"--model={tmp_path}/m", tmp_path / "new/report.html"
    main(
        [
            "train",
            "--input",
            ratings,
            "--validation",
            ratings,
            model,
            "--format=parquet",
            "--reg=0.1",
        ]
    )
    main(["report", model, f"--output={page}", "--held-out", ratings, "--real-users", *titles])
    browser.get(page.as_uri())
    first = browser.until(lambda: browser.texts("#best button"))
    assert_turns(browser, "#space3")
    turned, lines = browser.eye("#space3"), "plot.data.find(t => t.meta == 'best lines').customdata"
    Select(browser.one("#user")).select_by_visible_text("<i>7")
    best, ends = browser.texts("#best button"), browser.of_plot("#space3", lines)
    assert first != best
    assert {title.rpartition(" ")[0] for title in best} <= set(TRICKS)
    assert set(ends[::2]) == {int(browser.one("#user").get_attribute("value"))}
    assert len(ends) == 2 * len(best) == 20
    assert browser.eye("#space3") == pytest.approx(turned, abs=0.05)
    hovered = assert_hover_is_text(browser, "#space3")
    ActionChains(browser).click_and_hold().pause(0.3).release().perform()
    browser.until(lambda: browser.one("#item").get_attribute("value") == hovered)
    assert browser.texts("#space3 .legendtext") == ["<u>0", "<u>1"]

    browser.one("#item").send_keys(Keys.CONTROL, "a", Keys.NULL, "BOLD</b> 4", Keys.ENTER)
    assert browser.texts("#best-title") == ["Nearest, by cosine"]
    assert browser.one("#item").get_attribute("value") == "<b>bold</b> 4"
    browser.one("#show2").click()
    hovered = assert_hover_is_text(browser, "#space2", solid=False)
    ActionChains(browser).click().perform()
    browser.until(lambda: browser.one("#item").get_attribute("value") == hovered)
    assert "NDCG@10" in browser.one("#metrics").text
    assert browser.texts("#curves .legendtext")[-1].startswith("best")
    browser.resize(380, 800)
    browser.until(lambda: not browser.overflows())
    browser.resize(1280, 1000)
    assert browser.execute_script("return window.ran") is None
    assert browser.complaints(page.as_uri()) == []


@contextlib.contextmanager
def explorer(*arguments):
    command = sys.executable, "-m", "mfspark", "explore", *arguments
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+/", process.stdout.readline())[0]
        finally:
            process.terminate()


def test_the_explorer(browser, files):
    def reach(sweep):
        browser.until(lambda: f"Sweep {sweep}:" in browser.one("#status").text)

    def drawn():
        return browser.of_plot("#curves", "plot.data?.[1]?.y.length")

    with explorer("--input", files[0], *files[1]) as url:
        browser.get(url)
        reach("1 of 20")
        for choice in "#sweeps label:has([value='5'])", "#reg label:has([value='0.1'])":
            browser.one(choice).click()
        reach("1 of 5")
        browser.one(f"{SCENE} canvas")
        assert_turns(browser, SCENE)
        turned, first = browser.eye(SCENE), browser.texts("#best li")
        browser.one("#step").click()
        reach("2 of 5")
        browser.until(lambda: drawn() == 2)
        assert browser.eye(SCENE) == pytest.approx(turned, abs=0.05)
        second = browser.texts("#best li")
        assert len(second) == 6
        assert second != first
        assert_hover_is_text(browser, SCENE)

        browser.one("#user").click()
        browser.until(lambda: browser.find_element("xpath", "//*[text()='<i>11']")).click()
        browser.until(lambda: browser.texts("#best li") != second)
        browser.one("#run").click()
        reach("5 of 5")
        browser.one("#reset").click()
        reach("1 of 5")
        assert browser.execute_script("return window.ran") is None
        assert browser.complaints(url) == []
