"""A copy of the source is built, installed and removed; then an ordinary user tries the result."""

import os
import re
import shutil
import subprocess
import tarfile
import tempfile
import unittest
from pathlib import Path
from typing import Any

from harness import BUILD, ROOT, SAMPLES, Case, parse_csv
from perftest import run_pair

NOBODY = 65534
HOME = Path(tempfile.gettempdir()) / f"mlx5trace-install-{os.getpid()}"
SOURCE, PREFIX, STAGE, MADE = (HOME / name for name in ("source", "prefix", "stage", "made"))
COMMAND = PREFIX / "bin/mlx5trace"
CAN_PACKAGE = all(map(shutil.which, ("dpkg-deb", "dpkg-shlibdeps")))


def run(*argv: Any) -> None:
    """In the copy, and free of the make that runs the tests."""
    env = {name: value for name, value in os.environ.items()
           if name in ("PATH", "HOME", "TMPDIR", "CC", "PKG_CONFIG_PATH")}
    done = subprocess.run([str(arg) for arg in argv], cwd=SOURCE, env=env, timeout=900, text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
    assert not done.returncode, f"{argv}\n{done.stdout[-4000:]}"


def make(*args: Any) -> None:
    run("make", f"-j{os.cpu_count()}", "CFLAGS=-O0", *args)


def files(folder: Path) -> list[Path]:
    return sorted(path.relative_to(folder) for path in folder.rglob("*") if not path.is_dir())


def setUpModule() -> None:
    os.umask(0o022)
    HOME.mkdir()
    unittest.addModuleCleanup(shutil.rmtree, HOME)
    shutil.copytree(ROOT, SOURCE, ignore=lambda folder, names: [
        name for name in names
        if Path(folder, name) in (ROOT / ".git", ROOT / "build", BUILD) or name == "__pycache__"])
    MADE.mkdir()
    make("install", f"PREFIX={PREFIX}")
    make("install", "PREFIX=/opt/x", f"DESTDIR={STAGE}")
    make("install", "PREFIX=/opt/x", f"DESTDIR={HOME}/removed")
    make("uninstall", "PREFIX=/opt/x", f"DESTDIR={HOME}/removed")
    make("dist", *["deb"] * CAN_PACKAGE, "build/tests/programs/streams")
    for pattern in ("*.deb", "*.tar.gz", "tests/programs/streams"):
        for made in SOURCE.glob(f"build/{pattern}"):
            shutil.copy(made, MADE)
    run("git", "init", "-q")
    run("git", "add", ".")
    run("git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid",
        "-c", "commit.gpgsign=false", "commit", "--no-verify", "-qm", "Copy")
    make("dist", f"BUILD={MADE}/committed")
    shutil.rmtree(SOURCE)


class Installed(Case):
    def setUp(self) -> None:
        super().setUp()
        self.env = {"PATH": f"{PREFIX}/bin:/usr/bin:/bin", "HOME": str(self.tmp),
                    "MLX5TRACE_SIM_FABRIC": str(self.tmp / "fabric"), "LC_ALL": "C.UTF-8",
                    "PKG_CONFIG_PATH": f"{PREFIX}/lib/pkgconfig"}
        if os.geteuid() == 0:
            os.chown(self.tmp, NOBODY, NOBODY)

    def spawn(self, *argv: Any, **options: Any) -> subprocess.Popen:
        if os.geteuid() == 0:
            options.update(user=NOBODY, group=NOBODY, extra_groups=[])
        return super().spawn(*argv, **options)

    def sh(self, script: str) -> subprocess.CompletedProcess:
        return self.finish(self.spawn("bash", "-ec", script))

    def record_streams(self, command: str = "mlx5trace") -> None:
        self.sh(f"{command} record --sim -o a.mlx5t -- {MADE}/streams 2 5 overrun")

    def compile(self, source: Path) -> None:
        shutil.copy(source, self.tmp)
        self.sh(f"cc -std=c99 -Wall -Wextra -pedantic -Werror {source.name} -o program "
                f"$(pkg-config --cflags --libs mlx5trace) -Wl,-rpath,{PREFIX}/lib")

    def test_an_ordinary_user_records_decodes_and_replays(self) -> None:
        self.assertNotEqual(self.sh("id -u").stdout, "0\n")
        run_pair(self, "ib_write_bw", "-n", 100, "-s", 4096, server=[COMMAND, "sim", "--"],
                 client=[COMMAND, "record", "--sim", "-o", "a.mlx5t", "--"])
        self.sh("mlx5trace replay a.mlx5t --sim -o b.mlx5t")
        for trace in ("a.mlx5t", "b.mlx5t"):
            rows = parse_csv(self.sh(f"mlx5trace decode {trace} --records request").stdout)
            self.assertEqual([(row["opcode"], row["length"], row["status"]) for row in rows],
                             [("RDMA_WRITE", "4096", "SUCCESS")] * 100)

    def test_the_sample_builds_and_counts(self) -> None:
        self.record_streams()
        self.compile(SAMPLES / "count_requests.c")
        self.assertRegex(self.sh("./program a.mlx5t").stdout,
                         r"^RDMA_WRITE on QP 0x\w+ failed: REM_ACCESS_ERR\n"
                         rf"41 requests, {10 * (3 * 65536 + 4096) + 65536} bytes\n$")

    def test_the_library_gives_what_decode_prints(self) -> None:
        self.record_streams()
        self.compile(ROOT / "tests/install/api.c")
        done = self.sh("cat a.mlx5t | ./program -")
        printed = [row for records in ("cqe", "wqe", "request") for row in parse_csv(
            self.sh(f"mlx5trace decode a.mlx5t --records {records} --columns all").stdout)]
        self.assertEqual(len(printed), 31 + 41 + 41)
        self.assertEqual([dict(cell.split("=", 1) for cell in line.split("\t")[:-1])
                          for line in done.stdout.splitlines()], printed)
        self.assertEqual(done.stderr, self.sh("mlx5trace --version").stdout)

    def test_the_library_exports_its_header_and_needs_no_verbs(self) -> None:
        library = PREFIX / "lib/libmlx5trace.so"
        declared = re.findall(r"^(?!typedef)\w.*?\b(mlx5trace_\w+)\(",
                              (PREFIX / "include/mlx5trace.h").read_text(), re.MULTILINE)
        self.assertCountEqual(self.sh(f"nm -D --defined-only {library}").stdout.split()[2::3],
                              ["MLX5TRACE_0", *(f"{name}@@MLX5TRACE_0" for name in declared)])
        dynamic = self.sh(f"readelf -d {library}").stdout
        self.assertIn("soname: [libmlx5trace.so.0]", dynamic)
        self.assertNotIn("verbs", dynamic)
        page = (PREFIX / "share/man/man3/libmlx5trace.3").read_text()
        self.assertEqual([name for name in declared if name not in page], [])

    @unittest.skipUnless(shutil.which("groff"), "groff is not installed")
    def test_each_command_has_a_man_page_with_its_options(self) -> None:
        def render(name: str) -> str:
            done = self.sh(f"groff -kman -Tutf8 -ww -rLL=400n -P-cbou {PREFIX}/share/man/{name}")
            self.assertEqual(done.stderr, "", name)
            return done.stdout

        commands = re.findall(r"^  (\w+) ", self.sh("mlx5trace --help").stdout, re.MULTILINE)
        self.assertIn("record", commands)
        overview = render("man1/mlx5trace.1")
        for command in commands:
            self.assertIn(f"mlx5trace-{command}(1)", overview)
            page = render(f"man1/mlx5trace-{command}.1")
            for option in re.findall(r"--[a-z-]+", self.sh(f"mlx5trace {command} --help").stdout):
                self.assertIn(option, page)
        self.assertIn("mlx5trace_open(paths", render("man3/libmlx5trace.3"))
        self.assertIn("zstd", render("man5/mlx5t.5"))

    def test_bash_completes(self) -> None:
        for words, offered in (("dec", "decode"), ("manu", ""), ("report --base", "--baseline"),
                               ("decode --format p", "perfetto parquet"),
                               ("decode -r req", "request"),
                               ("decode --format = j", "jsonl"), ("decode a.ml", ""),
                               ("record -- mlx5trac", "mlx5trace"), ("record -- ls --f", "")):
            done = self.sh(f"set +e; . {PREFIX}/share/bash-completion/completions/mlx5trace; "
                           f"COMP_WORDS=(mlx5trace {words}); COMP_CWORD={len(words.split())}; "
                           "_mlx5trace; echo ${COMPREPLY[*]}")
            self.assertEqual((done.stdout.strip(), done.stderr), (offered, ""), words)

    def test_destdir_stages_and_uninstall_removes(self) -> None:
        self.assertEqual(files(STAGE), [Path("opt/x") / path for path in files(PREFIX)])
        self.assertIn("libdir=/opt/x/lib\n",
                      (STAGE / "opt/x/lib/pkgconfig/mlx5trace.pc").read_text())
        self.assertEqual(files(HOME / "removed"), [])

    @unittest.skipUnless(CAN_PACKAGE, "dpkg-dev is not installed")
    def test_the_package_works_where_it_is_unpacked(self) -> None:
        control = self.sh(f"dpkg-deb -f {MADE}/*.deb").stdout
        self.assertRegex(control, r"\nDepends: .*libibverbs1.*libzstd1")
        self.sh(f"dpkg-deb -x {MADE}/*.deb root")
        self.record_streams("root/usr/bin/mlx5trace")
        decoded = self.sh("root/usr/bin/mlx5trace decode a.mlx5t").stdout
        self.assertEqual(len(parse_csv(decoded)), 31)

    def test_the_tarball_holds_the_source_alone(self) -> None:
        release = self.sh("mlx5trace --version").stdout.strip().replace(" ", "-")
        for folder in (MADE, MADE / "committed"):
            with tarfile.open(folder / f"{release}.tar.gz") as tarball:
                names = {Path(name).relative_to(release) for name in tarball.getnames()}
            self.assertLessEqual({Path("Makefile"), Path("mk/build.mk"), Path("cli/main.c")}, names)
            self.assertNotIn(Path("build"), names)
