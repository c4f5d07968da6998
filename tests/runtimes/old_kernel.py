"""Boot one of Debian's older kernels under QEMU, with this machine's files for its root."""

import shutil
import subprocess
import sys
from pathlib import Path

from tests.runtimes.old_debian import unpacked
from tests.support import TOOLS, need

ROOT = Path(__file__).parents[2]
MODULES = "virtio_pci virtio_blk 9pnet_virtio 9p overlay crc32c_generic ext4 binfmt_misc nfsv3 nfsd"

INIT = """#!/busybox sh
set -e
/busybox --install -s /bin
mount -t devtmpfs dev /dev
# The setting is for Debian 11's overlayfs. Other modules ignore it.
for module in /modules/*; do insmod $module permit_mounts_in_userns=1 || true; done
mount -t 9p -o ro,trans=virtio,msize=512000,cache=loose host /host
mount -t tmpfs tmpfs /changes
mkdir /changes/upper /changes/work
mount -t overlay -o lowerdir=/host,upperdir=/changes/upper,workdir=/changes/work overlay /new
mkdir /new/out /new/disk
mount -t 9p -o trans=virtio,msize=512000 out /new/out
[ ! -e /dev/vda ] || mount -t ext4 /dev/vda /new/disk
mount -t proc proc /new/proc
mount -t sysfs sys /new/sys
mount --move /dev /new/dev
cp /busybox /new/
exec switch_root /new /bin/bash -c 'bash -ex /out/script > /out/console 2>&1; /busybox poweroff -f'
"""


def output(*command, **options):
    return subprocess.check_output(command, **options)


def write_initrd(kernel, version, folder):
    for name in ("bin", "changes", "dev", "host", "modules", "new"):
        (folder / name).mkdir(parents=True)
    shutil.copy(next(unpacked("bookworm", "busybox-static").glob("**/bin/busybox")), folder)
    (folder / "init").write_text(INIT)
    (folder / "init").chmod(0o755)
    if not (kernel / f"lib/modules/{version}/modules.dep").exists():
        output("depmod", "-b", kernel, version)
    query = ["modprobe", "-d", kernel, "-S", version, "--show-depends", "-a", *MODULES.split()]
    lines = output(*query, text=True)
    modules = dict.fromkeys(line.split()[1] for line in lines.splitlines() if line.startswith("insmod"))
    for number, module in enumerate(modules, 100):
        (folder / f"modules/{number}.ko").write_bytes(output("xz", "-dcf", module))
    output("sh", "-c", "find . | cpio --quiet --create --format newc > ../initrd", cwd=folder)
    return folder.with_name("initrd")


def boot(suite, script, folder, disk=None):
    """Run `script` as root, with `folder` at /out and the ext4 image `disk` at /disk. It has no network."""
    for program in ("qemu-system-x86_64", "depmod", "cpio"):
        need(shutil.which(program), program)
    kernel = unpacked(suite, r"linux-image-[\d.-]+-amd64")
    (version,) = (path.name for path in (kernel / "lib/modules").iterdir())
    # An ordinary user must reach these. The change is made in the VM's own memory.
    needed = (ROOT, TOOLS, Path(sys.prefix), Path(sys.base_prefix))
    above = {str(parent) for path in needed for parent in (path, *path.parents)}
    (folder / "script").write_text(f"chmod a+rx {' '.join(above)}\n/busybox ip link set lo up\n{script}")
    command = ["qemu-system-x86_64", "-accel", "tcg", "-cpu", "Nehalem", "-m", "3G", "-nodefaults"]
    command += ["-display", "none", "-serial", "stdio", "-no-reboot"]
    command += ["-kernel", kernel / f"boot/vmlinuz-{version}"]
    command += ["-initrd", write_initrd(kernel, version, folder / "first")]
    command += ["-append", "console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests no_timer_check"]
    command += ["-virtfs", "local,path=/,mount_tag=host,security_model=none,multidevs=remap,readonly=on"]
    command += ["-virtfs", f"local,path={folder},mount_tag=out,security_model=none"]
    command += ["-drive", f"file={disk},format=raw,if=virtio,cache=unsafe"] if disk else []
    said = output(*command, stdin=subprocess.DEVNULL, timeout=3600, errors="replace")
    assert (folder / "console").exists(), said
    return (folder / "console").read_text()
