"""The sim command: what it passes to its command, and back."""

import shutil
import signal

from harness import BUILD, MLX5TRACE, PROGRAMS, Case

DEVICE = "libmlx5trace-sim.so"


class Command(Case):
    def variable(self, name: str, *args: object, **env: str) -> str:
        return self.mt("sim", *args, "--", "printenv", name, env=env).stdout.strip()

    def test_status_and_signal_are_the_commands(self):
        self.mt("sim", "--", "sh", "-c", "exit 7", status=7)
        self.mt("sim", "--", "sh", "-c", "kill -PIPE $$", status=-signal.SIGPIPE)

    def test_missing_command(self):
        self.assertIn("cannot run no-such-thing", self.mt("sim", "no-such-thing", status=2).stderr)
        self.mt("sim", status=2)

    def test_link_options(self):
        self.assertEqual(self.variable("MLX5TRACE_SIM_GBPS", "--gbps", "12.5"), "12.5")
        self.assertEqual(self.variable("MLX5TRACE_SIM_LATENCY_NS", "--latency-ns", 0), "0")
        self.assertEqual(self.variable("MLX5TRACE_SIM_GBPS", MLX5TRACE_SIM_GBPS="7"), "7")
        for option, value in (("--gbps", 0), ("--gbps", "fast"), ("--latency-ns", -1)):
            self.assertIn(option, self.mt("sim", option, value, "--", "true", status=2).stderr)

    def test_preload_order_however_it_nests(self):
        shim = BUILD / "lib/mlx5trace/libmlx5trace-shim.so"
        script = 'LD_PRELOAD="$LD_PRELOAD libm.so.6:$1" exec "$0" sim -- printenv LD_PRELOAD'
        out = self.mt("sim", "--", "sh", "-c", script, MLX5TRACE, shim).stdout
        files = [path.rpartition("/")[2] for path in out.strip().split(":")]
        if files[0].startswith("libasan"):
            del files[0]
        self.assertEqual(files, [shim.name, "libm.so.6", DEVICE])

    def test_moved_to_a_folder_with_a_space(self):
        home = self.tmp / "my tools"
        shutil.copytree(BUILD / "bin", home / "bin")
        command = (home / "bin/mlx5trace", "sim", "--", PROGRAMS / "sim_rules", "gid_table")
        self.assertIn(DEVICE, self.finish(self.spawn(*command), status=2).stderr)
        shutil.copytree(BUILD / "lib", home / "lib")
        self.assertEqual(self.finish(self.spawn(*command)).stdout, "ok gid_table\n")
