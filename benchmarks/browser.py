"""Opens a report in headless Chromium, for the benchmark and the tests."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Timer
from typing import Any
from urllib.parse import unquote

CHROMIUM = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)

_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--enable-logging=stderr",
]
_PATIENCE_SECONDS = 120
_PROBE = """<script>(async () => {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const texts = (selector) => all(selector).map((element) => element.textContent);
  const click = (selector, text) => all(selector).find((one) => one.textContent === text).click();
  const until = async (holds) => {
    while (!holds()) await new Promise((done) => setTimeout(done, 20));
  };
  await until(() => document.body.dataset.ready);
  const seen = await (async () => { STEPS })();
  console.log(`seen ${encodeURIComponent(JSON.stringify(seen))} end`);
})()</script>"""


def seen(report: Path, steps: str) -> Any:
    """What the JavaScript `steps` return, when run in a copy of the report once it is drawn.

    Anything else on the console is an error: a failed script, or a request, which the page forbids.
    """
    assert CHROMIUM is not None
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        copy = Path(folder, "report.html")
        copy.write_bytes(report.read_bytes() + _PROBE.replace("STEPS", steps).encode())
        command = [CHROMIUM, *_FLAGS, *as_root, f"--user-data-dir={folder}/user", copy.as_uri()]
        message = _first_console_message(command)
    if found := re.search(r'"seen (\S+) end"', message):
        return json.loads(unquote(found[1]))
    raise RuntimeError(f"the page failed: {message}")


def _first_console_message(command: list[str]) -> str:
    with subprocess.Popen(command, stderr=subprocess.PIPE, encoding="utf-8") as browser:
        watchdog = Timer(_PATIENCE_SECONDS, browser.terminate)
        watchdog.start()
        try:
            return next((line for line in browser.stderr if ":CONSOLE" in line), "no answer")
        finally:
            watchdog.cancel()
            browser.terminate()
