"""Opens the HTML report in headless Chromium; inspect_page.html says what is seen there."""

import html
import json
import re
import shutil

from harness import PROGRAMS

CHROMIUM = (
    *("--headless", "--no-sandbox", "--disable-gpu", "--allow-file-access-from-files", "--user-data-dir=browser"),
    *("--disable-background-networking", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND"),
)


def in_browser(job, *arguments):
    (job.directory / "report.html").write_text(job.hangtrap("report", "--format", "html", *arguments, limit=180).stdout)
    inspector = shutil.copy(PROGRAMS / "inspect_page.html", job.directory)
    browser = shutil.which("chromium") or "chromium-browser"
    shown = job.run(browser, *CHROMIUM, "--dump-dom", f"file://{inspector}", shim=False, limit=180)
    return json.loads(html.unescape(re.search(r"<body>(.*)</body>", shown.stdout, re.DOTALL)[1]))


def faults_of_large_page(page, ranks, hosts):
    """Returns what is wrong with the page of a job that large_logs.multiply made, with rank 317 as the culprit."""
    home = f"node{317 * hosts // ranks:04}"
    checks = {
        "hosts or ranks are missing": (page["hosts"], page["ranks"]) == (hosts, ranks),
        "the grid has other than two colours": page["colours"] == 2,
        "the culprit is not marked, or not first": (page["first_host"], page["culprits"]) == (home, ["rank 317"]),
        "the graph lacks the culprit": "rank 317" in page["boxes"],
        "the answer is not on the first screen": page["answer_bottom"] < 800,
        "the tree does not fold": page["folds"],
        "labels do not fit their boxes": page["labels_fit"],
        "the page is too wide": not page["overflows"],
        "it has too many elements": page["elements"] < 30 * hosts,
        "it is not self-contained": not {"script", "link", "img", "iframe"} & set(page["tags"]),
    }
    return [fault for fault, passed in checks.items() if not passed]
