"""How `report` treats its files. What the page shows is tested in tests/browser."""

import shutil

from harness import SAMPLES, Case
from rings import ring

CAPTURE = SAMPLES / "soft-roce.pcap"


class ReportCommand(Case):
    def test_it_reads_a_pipe_and_writes_one(self) -> None:
        with CAPTURE.open("rb") as capture:
            page = self.mt("report", "-", "-o", "-", stdin=capture).stdout
        self.assertIn("<h1>standard input</h1>", page)
        self.assertIn("<dt>Requests<dd>62<", page)

    def test_a_job_with_no_error_opens_with_its_slow_rank(self) -> None:
        page = self.mt("report", ring(self, "job", slow=5), "-o", "-").stdout
        self.assertRegex(page, r'(?s)<h2>Findings</h2>\n<div id="blame"[^>]*>\n<h3>Rank 5 '
                               r'.*id="rank-strip".*id="byte-map".*id="rate-map"')

    def test_it_harms_no_file(self) -> None:
        shutil.copy(CAPTURE, self.tmp / "base.pcap")
        kept = self.write("kept.html", "kept")
        junk = self.write("junk.txt", "nothing\n")
        for args in ((CAPTURE,), (CAPTURE, "-o", kept), (junk, "-o", kept, "--force"),
                     (junk, "-o", "new.html"), (CAPTURE, "--baseline", junk, "-o", "new.html"),
                     (CAPTURE, "--baseline", "base.pcap", "-o", "base.pcap", "--force"),
                     ("base.pcap", "-o", "base.pcap", "--force")):
            self.assertEqual(self.mt("report", *args, status=2).stdout, "")
        self.assertEqual(sorted(path.name for path in self.tmp.iterdir()),
                         ["base.pcap", "junk.txt", "kept.html"])
        self.assertEqual(kept.read_text(), "kept")
        self.assertEqual((self.tmp / "base.pcap").read_bytes(), CAPTURE.read_bytes())
