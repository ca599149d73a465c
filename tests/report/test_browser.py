import html
import json
import os
import re
import shutil
import subprocess

import pytest

CHROMIUM = shutil.which("chromium")
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",  # no network
    "--allow-file-access-from-files",
    *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
]
# The report runs no scripts, so a page around it does the looking.
OBSERVER = """<!doctype html><meta charset="utf-8"><pre id="seen"></pre><script>
function look(frame) {
  const page = frame.contentDocument;
  document.getElementById("seen").textContent = JSON.stringify({
    scripts: page.scripts.length,
    traits: [...page.querySelectorAll(".finding h2")].map(heading => heading.innerText),
    drawn: [...page.images].map(image => image.naturalWidth > 0),
    fetched: frame.contentWindow.performance.getEntriesByType("resource").length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  });
}
</script><iframe src="report.html" width="1100" onload="look(this)"></iframe>"""


@pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")
def test_a_browser_shows_the_page_alone_with_no_network_and_a_trait_named_script_stays_text(
    run, report, tmp_path
):
    shutil.copy(report, tmp_path)
    (observer := tmp_path / "observer.html").write_text(OBSERVER)
    command = [CHROMIUM, *FLAGS, f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", observer.as_uri()]
    page = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout
    assert json.loads(html.unescape(re.search(r'<pre id="seen">(.*?)</pre>', page)[1])) == {
        "scripts": 0,
        "traits": ["<script>", run.traits["trait"][1]],
        "drawn": [True] * len(list((report.parent / "figures").iterdir())),
        "fetched": 0,
        "overflow": 0,
    }
