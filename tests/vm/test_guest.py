"""The guest itself: what every other test here relies on."""

from guest import ADDRESSES, GID_INDEX, GuestCase


class GuestTest(GuestCase):
    def test_each_device_has_its_address(self):
        for device, address in ADDRESSES.items():
            self.assertRegex(self.guest(f"ibv_devinfo -v -d {device}").stdout,
                             rf"GID\[ *{GID_INDEX}\]:\s+::ffff:{address}, RoCE v2")

    def test_status_output_and_files_come_back(self):
        done = self.guest("echo out; echo err >&2; echo kept >file; exit 7", status=7)
        self.assertEqual((done.stdout, done.stderr), ("out\n", "err\n"))
        self.assertEqual((self.tmp / "file").read_text(), "kept\n")

    def test_a_hang_ends_only_its_script(self):
        self.guest("sleep 60", status=137, timeout_s=1)
        self.assertEqual(self.guest("echo alive").stdout, "alive\n")
