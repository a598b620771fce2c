"""rdma-core's own tests, on the software device."""

import gzip
import os
import re
from pathlib import Path

from apps import AppCase
from perftest import SIM

# Where Debian's rdma-core package has them, most of them compressed.
TESTS = Path(os.environ.get("MLX5TRACE_PYVERBS_TESTS", "/usr/share/doc/rdma-core/tests"))
PYTHON = "/usr/bin/python3"
# The others may be skipped, for a feature that the device does not have.
MUST_PASS = (
    "test_qpex.QpExTestCase.test_full_rq_bad_flow",
    "test_shared_pd.SharedPDTestCase.test_imported_rc_ex_rdma_write",
    "test_mlx5_dc.DCTest.test_dc_rdma_write",
    "test_mlx5_dc.DCTest.test_dc_send",
    "test_mlx5_devx.Mlx5DevxRcTrafficTest.test_devx_rc_qp_send_imm_traffic",
    "test_mlx5_mkey.Mlx5MkeyTest.test_mkey_list",
    "test_mlx5_mkey.Mlx5MkeyTest.test_mkey_list_bad_flow",
    "test_mlx5_mkey.Mlx5MkeyTest.test_mkey_interleaved",
    "test_mlx5_mkey.Mlx5MkeyTest.test_mkey_remote_invalidate",
    "test_mlx5_uar.Mlx5UarTestCase.test_alloc_uar",
)


class Pyverbs(AppCase):
    def setUp(self) -> None:
        super().setUp()
        self.needs(PYTHON)
        found = self.finish(self.spawn(PYTHON, "-c", "import pyverbs, scapy"), None)
        if found.returncode or not any(TESTS.glob("test_qpex.py*")):
            self.skipTest(f"python3-pyverbs, python3-scapy or {TESTS} is missing")
        (self.tmp / "tests").mkdir()
        for path in TESTS.glob("*.py*"):
            text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
            self.write(f"tests/{path.name.removesuffix('.gz')}", text)

    def test_none_fails(self):
        log = self.finish(self.spawn(*SIM, PYTHON, "tests/run_tests.py", "-v"), None).stderr
        self.assertRegex(log, r"\nOK( \(skipped=\d+\))?\n")
        for name in MUST_PASS:
            outcome = re.search(rf"\(tests\.{name}\).*? \.\.\. (\w+)", log, re.DOTALL)
            self.assertEqual(outcome and outcome[1], "ok", name)
