"""A real sshd of the test's own on loopback, with a host's cache that starts empty.

Its package is unpacked, not installed. It runs as the only user of a user namespace, so it needs
no root and no account.
"""
import contextlib
import os
import shlex
import socket
import subprocess
from pathlib import Path

from link_client import BIN, REPOSITORY, wait_until

ENTER = """
mount --bind "$1/passwd" /etc/passwd &&
exec unshare --map-user=1000 --map-group=1000 "$2/usr/sbin/sshd" -D -e -f "$1/sshd_config"
"""


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def ssh_daemon(folder):
    """Yields the command that reaches it."""
    packages = Path(subprocess.run([REPOSITORY / "ci/unpack-packages", "sshd"], check=True,
                                   stdout=subprocess.PIPE, text=True).stdout.strip())
    folder.mkdir()
    for key in ("host", "client"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key],
                       check=True)
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    (folder / "passwd").write_text(f"operator:*:1000:1000::{folder}:/bin/sh\n")
    (folder / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    (folder / "sshd_config").write_text(f"""
        ListenAddress 127.0.0.1:{port}
        HostKey {folder}/host
        AuthorizedKeysFile {folder}/client.pub
        PidFile none
        StrictModes no
        PasswordAuthentication no
        SetEnv PATH={BIN}:/usr/bin:/bin CC_ACCEL=tcg
        """)
    libraries = ":".join(map(str, packages.glob("usr/lib/*-linux-gnu")))
    with open(folder / "log", "wb") as log, subprocess.Popen(
            ["unshare", "--map-root-user", "--mount", "sh", "-c", ENTER, "sh", folder, packages],
            env={"PATH": os.environ["PATH"], "LD_LIBRARY_PATH": libraries}, stderr=log) as daemon:
        try:
            wait_until(lambda: daemon.poll() is not None or accepts(port), "sshd listens")
            if daemon.poll() is not None:
                raise RuntimeError(f"sshd did not start: {(folder / 'log').read_text()}")
            yield shlex.join(["ssh", "-F", "none", "-p", str(port), "-i", f"{folder}/client",
                              "-o", f"UserKnownHostsFile={folder}/known", "-o", "BatchMode=yes",
                              "-o", "IdentitiesOnly=yes", "operator@127.0.0.1"])
        finally:
            daemon.terminate()
