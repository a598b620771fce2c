"""The commands that the README and samples/README.md show."""

import os
import re

from harness import MLX5TRACE, ROOT, SAMPLES, Case


class Samples(Case):
    def test_every_sample_has_its_source(self) -> None:
        listed = re.findall(r"^\| `(\S+)`", (SAMPLES / "README.md").read_text(), re.MULTILINE)
        self.assertCountEqual([*listed, "README.md"], os.listdir(SAMPLES))

    def test_the_commands_work(self) -> None:
        (self.tmp / "samples").symlink_to(SAMPLES)
        text = (ROOT / "README.md").read_text() + (SAMPLES / "README.md").read_text()
        lines = re.findall(r"^mlx5trace (.*samples/[^#\n]*)(.*)", text, re.MULTILINE)
        self.assertGreater(len(lines), 10)
        for arguments, remark in lines:
            with self.subTest(arguments):
                done = self.mt(*arguments.split(), status=1 if "exits 1" in remark else 0)
                self.assertTrue(done.stdout or " -o " in arguments)

    def test_the_demo(self) -> None:
        (self.tmp / "bin").symlink_to(MLX5TRACE.parent)
        done = self.finish(self.spawn(ROOT / "scripts/demo.sh", self.tmp))
        self.assertIn("2,000 of 2,000", done.stdout)
        self.assertEqual((self.tmp / "demo/cqes.csv").read_text().count("\n"), 2001)

    def test_links_in_the_manual_lead_somewhere(self) -> None:
        for page in [ROOT / "README.md", SAMPLES / "README.md", *(ROOT / "docs").glob("*.md")]:
            for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
                with self.subTest(page=page.name, target=target):
                    self.assertTrue((page.parent / target).exists())
