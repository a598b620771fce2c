"""The guest's kernel and initial RAM disk, made from Debian's kernel package."""

import lzma
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
# rdma_rxe needs crc32_generic without saying so. Their dependencies are found and added.
MODULES = ("virtio_pci", "9pnet_virtio", "9p", "crc32_generic", "rdma_rxe", "rdma_ucm", "veth",
           "sch_netem")
XZ_MAGIC = b"\xfd7zXZ\0"


class Unavailable(Exception):
    """This machine cannot have a guest; the text says why."""


def output_of(*argv: object, **options: object) -> bytes:
    done = subprocess.run([str(arg) for arg in argv], capture_output=True, timeout=600,
                          env={**os.environ, "LC_ALL": "C"}, check=False, **options)
    if done.returncode:
        raise Unavailable(f"{argv[0]} failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def unpack_kernel_package(work: Path) -> Path:
    """It is not installed: that would change what this machine boots."""
    depends = output_of("apt-cache", "depends", "linux-image-amd64").decode()
    name = re.search(r"Depends: (linux-image-\S+)", depends)
    if not name:
        raise Unavailable("apt does not know Debian's linux-image-amd64")
    output_of("apt-get", "download", name[1], cwd=work)
    output_of("dpkg-deb", "-x", next(work.glob("*.deb")), work / "package")
    return work / "package"


def uncompressed(kernel: bytes) -> bytes:
    """Under emulation the kernel takes as long to unpack itself as to boot."""
    for match in re.finditer(re.escape(XZ_MAGIC), kernel):
        try:
            return lzma.LZMADecompressor().decompress(kernel[match.start():])
        except lzma.LZMAError:
            continue
    return kernel


def modules_in_order(package: Path) -> dict[str, bytes]:
    """A module that is not in the package is taken to be built in."""
    paths = {path.name.split(".")[0].replace("-", "_"): path for path in package.rglob("*.ko*")}
    ordered: dict[str, bytes] = {}

    def add(name: str) -> None:
        if name in ordered or name not in paths:
            return
        code = paths[name].read_bytes()
        code = lzma.decompress(code) if code.startswith(XZ_MAGIC) else code
        for needed in re.search(rb"\0depends=([^\0]*)", code)[1].decode().split(","):
            add(needed.replace("-", "_"))
        ordered[name] = code

    for module in MODULES:
        add(module)
    return ordered


def ram_disk(package: Path, root: Path) -> bytes:
    (root / "modules").mkdir(parents=True)
    for nth, (name, code) in enumerate(modules_in_order(package).items()):
        (root / f"modules/{nth:02}-{name}.ko").write_bytes(code)
    shutil.copy(shutil.which("busybox"), root / "busybox")
    shutil.copy(HERE / "init.sh", root / "init")
    (root / "init").chmod(0o755)
    names = "\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*")))
    return output_of("busybox", "cpio", "-o", "-H", "newc", input=names.encode(), cwd=root)


def ensure(folder: Path) -> tuple[Path, Path]:
    """The kernel and the RAM disk, which are kept in folder from one run to the next."""
    kernel, initrd = folder / "vmlinux", folder / "initrd.cpio"
    changed_s = max(path.stat().st_mtime for path in (Path(__file__), HERE / "init.sh"))
    if not initrd.exists() or initrd.stat().st_mtime < changed_s:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as name:
            work = Path(name)
            package = unpack_kernel_package(work)
            kernel.write_bytes(uncompressed(next(package.rglob("vmlinuz*")).read_bytes()))
            (work / "initrd").write_bytes(ram_disk(package, work / "root"))
            (work / "initrd").replace(initrd)
    return kernel, initrd
