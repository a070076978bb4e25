"""Debian's Chromium without a window, and what a person does in it."""

import json
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains
from selenium.webdriver.support.wait import WebDriverWait

FLAGS = (
    "--headless --no-sandbox --disable-dev-shm-usage --no-first-run --disable-quic --disable-sync "
    "--disable-background-networking --disable-component-update --no-proxy-server "
    "--use-angle=swiftshader --enable-unsafe-swiftshader"
)

# Where the first trace's first point lies in a 3D scene, in pixels from its middle.
PLACE = """(() => {
  const scene = plot._fullLayout.scene._scene;
  const { model, view, projection } = scene.glplot.cameraParams;
  let p = [...[..."xyz"].map((axis, n) => plot._fullData[0][axis][0] * scene.dataScale[n]), 1];
  for (const m of [model, view, projection])
    p = p.map((_, r) => p.reduce((s, v, c) => s + m[4 * c + r] * v, 0));
  const { width, height } = scene.glplot.canvas.getBoundingClientRect();
  return [p[0] / p[3] * width / 2, -p[1] / p[3] * height / 2].map(Math.round);
})()"""


class Browser(webdriver.Chrome):
    def __init__(self):
        if not (driver := shutil.which("chromedriver")):
            pytest.fail("These tests need a browser:  apt install chromium chromium-driver")
        options = webdriver.ChromeOptions()
        for flag in *FLAGS.split(), "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1":
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
        super().__init__(options, webdriver.ChromeService(driver))
        self.resize(1280, 1000)

    def resize(self, width, height):
        size = dict(width=width, height=height, deviceScaleFactor=1, mobile=False)
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)

    def one(self, selector):
        return self.until(lambda: self.find_element("css selector", selector))

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
        return self.execute_script(script, selector)

    def until(self, condition):
        return WebDriverWait(self, 40, 0.1).until(lambda _: condition())

    def of_plot(self, selector, expression):
        return self.execute_script(
            f"const plot = arguments[0]; return {expression}", self.one(selector)
        )

    def eye(self, selector):
        return self.of_plot(selector, "plot._fullLayout.scene._scene.getCamera().eye")

    def turn(self, selector):
        drag = ActionChains(self, 50).click_and_hold(self.one(f"{selector} canvas"))
        drag.move_by_offset(40, 5).move_by_offset(60, 5).pause(0.3).perform()
        # The camera glides on until frames are drawn, and Plotly keeps its place at the release.
        for _ in range(3):
            self.execute_async_script("requestAnimationFrame(arguments[0])")
        ActionChains(self).release().perform()

    def hover(self, selector, solid):
        """The label of an item, with the pointer left on it."""
        target = self.one(f"{selector} {'canvas' if solid else '.point'}")
        x, y = self.of_plot(selector, PLACE) if solid else (0, 0)

        def shown():
            moves = ActionChains(self, 0).move_to_element_with_offset(target, x + 1, y)
            moves.pause(0.1).move_by_offset(-1, 0).pause(0.2).perform()
            return self.texts(f"{selector} .hovertext")

        return self.until(shown)[0]

    def overflows(self):
        return self.execute_script("return document.documentElement.scrollWidth > innerWidth")

    def complaints(self, own):
        """Console errors, and requests to anything but `own`, since the last call."""
        events = [json.loads(entry["message"])["message"] for entry in self.get_log("performance")]
        urls = [
            e["params"]["request"]["url"]
            for e in events
            if e["method"] == "Network.requestWillBeSent"
        ]
        assert own in urls
        errors = [entry for entry in self.get_log("browser") if entry["level"] == "SEVERE"]
        return errors + [url for url in urls if not url.startswith((own, "data:", "blob:"))]
