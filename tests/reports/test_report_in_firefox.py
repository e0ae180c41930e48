"""The report in a second engine. Playwright drives only its own build of Firefox, so this speaks WebDriver BiDi."""

import json
import re
import shutil
from pathlib import Path

import pytest
from websockets.sync.client import connect

from tests.support.processes import require, wait_for
from tests.support.runs import toy_run

NO_NETWORK = {"network.dns.disabled": True, "network.proxy.type": 0, "network.trr.mode": 5}
IN_VIEW = """[...document.querySelectorAll(%r)].every(one => {
    const box = one.getBoundingClientRect(); return box.width && box.left >= 0 && box.right <= innerWidth; })"""


class Firefox:
    def __init__(self, connection):
        self._connection, self._sent = connection, 0
        self.ask("session.new", capabilities={})
        self.context = self.ask("browsingContext.create", type="tab")["context"]

    def ask(self, method, **parameters):
        self._sent += 1
        self._connection.send(json.dumps({"id": self._sent, "method": method, "params": parameters}))
        reply = json.loads(self._connection.recv(60))
        assert reply["type"] == "success", reply
        return reply["result"]

    def visit(self, file, width, height):
        self.ask("browsingContext.setViewport", context=self.context, viewport={"width": width, "height": height})
        self.ask("browsingContext.navigate", context=self.context, url=Path(file).resolve().as_uri(), wait="complete")

    def evaluate(self, expression):
        result = self.ask("script.evaluate", expression=expression, target={"context": self.context}, awaitPromise=True)
        assert result["type"] == "success", result
        return result["result"].get("value")


@pytest.fixture
def firefox(launch, tmp_path):
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    require(program, "Firefox is not on the PATH")
    Path("profile").mkdir()
    Path("profile/user.js").write_text("".join(f"user_pref({json.dumps(one)[1:-1]});\n" for one in NO_NETWORK.items()))
    flags = ["--headless", "--no-remote", "--profile", tmp_path / "profile", "--remote-debugging-port=0"]
    process = launch(*flags, program=[program], env={"HOME": str(tmp_path)})
    address = wait_for(lambda: re.search(r"ws://127\.0\.0\.1:\d+", process.output()))[0]
    with connect(f"{address}/session", proxy=None, max_size=None) as connection:
        yield Firefox(connection)


def test_tasks_are_in_view_and_an_episode_plays(firefox):
    toy_run("out", "expert", {"measured": True}, n_episodes=20, video="seen", n_videos=1)
    for width, height in [(1200, 800), (390, 844), (844, 390)]:
        firefox.visit("out/report.html", width, height)
        assert firefox.evaluate("document.querySelectorAll('.grid .cell').length") == 40
        assert firefox.evaluate(IN_VIEW % "#tasks .task, .rate, .grid .cell")
        firefox.evaluate("document.querySelector('button.filmed').click()")
        wait_for(lambda: firefox.evaluate("document.querySelector('video').currentTime > 0"), 30)
        assert firefox.evaluate("document.querySelector('video').getBoundingClientRect().bottom <= innerHeight")
        assert firefox.evaluate("document.querySelectorAll('polyline').length") == 4
    firefox.visit(shutil.copy("out/report.html", "alone.html"), 1200, 800)
    wait_for(lambda: firefox.evaluate("!document.querySelector('#no-videos').hidden"), 30)
