"""How a booted guest gets its report, and what its workload cannot reach."""
import time

from link_client import frame
from sandbox_case import SandboxCase, hostile

# Each line prints a word only if it gets through. The controls must.
ATTEMPTS = r"""
try() { word=$1; shift; ( "$@" ) >/dev/null 2>&1 && echo "$word"; }
mkdir /mnt/a /mnt/b -p
try mount mount -t tmpfs tmpfs /mnt/a
try control-mknod mknod /mnt/a/fifo p
grep -Eq 'sev-guest|tdx_guest' /proc/misc && echo control-device-exists
minor=$(awk '/sev-guest|tdx_guest/ { print $1 }' /proc/misc)
for folder in /dev /mnt/a /tmp; do try "mknod-$folder" mknod $folder/report c 10 $minor; done
try mknod-disk mknod /mnt/a/disk b 254 0
for type in configfs devtmpfs sysfs; do
    try "mount-$type" mount -t $type none /mnt/b
    try "nested-mount-$type" unshare -Urmn mount -t $type none /mnt/b
done
try nested-mknod unshare -Urm mknod /mnt/a/nested c 10 $minor
try remount-with-devices mount -o remount,bind,dev /
try sysctl sh -c 'echo x >/proc/sys/kernel/core_pattern'
try kernel-log dmesg
try set-clock sh -c 'date -s 2001-01-01 && date | grep 2001'
try network-admin ip link set lo down
try uncover-dev sh -c 'umount -l /dev && ls /dev/null'
find / -path /proc -prune -o \( -name 'sev-guest' -o -name 'tdx_guest' -o -name 'vport*' \
    -o -name tsm -o -name 'cc-init' \) -print
grep -l cc-init /proc/[0-9]*/comm
[ -e /../init ] && echo outer-root
true
"""


class ReportInterfaces(SandboxCase):
    def guest_log(self, **simulation):
        path = self.folder / "guest.log"
        self.shell("true", "--guest-log", path, *hostile(vm={"simulation": simulation}))
        return path.read_text()

    def test_snp_through_the_device_with_both_retries(self):
        log = self.guest_log(interfaces="ioctl", throttle=1, large_certificates=True)
        self.assertRegex(log, r"cc-init: (9\d{3}|1\d{4}) bytes of snp evidence through sev-guest")

    def test_snp_through_configfs(self):
        self.assertIn("snp evidence through configfs-tsm", self.guest_log(interfaces="configfs"))

    def test_tdx_through_configfs(self):
        self.tee = "sim-tdx"
        self.assertIn("tdx evidence through configfs-tsm", self.guest_log())

    def test_tdx_takes_its_binding_only_from_the_local_report(self):
        self.tee = "sim-tdx"
        done = self.shell("true", *hostile(vm={"simulation": {"interfaces": "configfs"}}),
                          status=125)
        self.assertIn("tdx_guest", done.stderr)


class Workload(SandboxCase):
    def test_its_root_reaches_no_report_interface(self):
        for self.tee in ("sim", "sim-tdx"):
            self.assertEqual(self.shell(ATTEMPTS, "--user", "root").stdout.decode().split(),
                             ["control-mknod", "control-device-exists"])

    def test_it_is_unprivileged_in_namespaces_of_its_own(self):
        done = self.shell("""
            id -u; cat /proc/self/uid_map /proc/1/comm; grep CapEff /proc/self/status
            awk -F: '/:/ { print $1 }' /proc/net/dev; ls /proc/self/fd
            cat /proc/1/environ >/dev/null 2>&1 || echo closed
            touch /etc/x 2>/dev/null || echo denied; touch ~/x /tmp/x && echo written; date +%s""")
        *facts, clock = done.stdout.decode().split()
        self.assertEqual(facts, ["1000", "0", "100000", "65536", "supervisor", "CapEff:",
                                 "0" * 16, "lo", "0", "1", "2", "3", "closed", "denied", "written"])
        self.assertAlmostEqual(int(clock), time.time(), delta=600)

    def test_the_supervisor_holds_nothing_of_cc_inits(self):
        listing = self.shell("for fd in /proc/1/fd/*; do readlink $fd; done", "--user", "root")
        kinds = {line.split(":")[0] for line in listing.stdout.decode().split()}
        self.assertEqual(kinds, {"/dev/null", "socket", "pipe", "anon_inode"})


class HostileSupervisor(SandboxCase):
    """The workload can take over its supervisor, so the broker believes nothing that it sends."""

    def answer(self, script, status=125):
        (self.folder / "script").write_bytes(script)
        return self.shell("true", *self.rogue("babble"), status=status)

    def test_each_bad_reply_is_a_clean_error(self):
        started = frame(3, b'{"pid": 2, "offset": 0, "id": "a"}')
        good = started + frame(5, b"out") + frame(8, b'{"code": 4, "signal": 0}')
        self.assertEqual(self.answer(good, status=4).stdout, b"out")
        for script, message in [
                (started + frame(8, b'{"code": 256, "signal": 0}'), "impossible exit status"),
                (started + frame(8, b'{"code": -1, "signal": 99}'), "impossible exit status"),
                (started + frame(77, b""), "message 77 as output"),
                (started + b"\x05\xff\xff\xff\xff", "exceeds the limit"),
                (started + frame(5, b"cut")[:-1], "broke off"),
                (frame(4, b'{"code": 99999999, "message": "\\u001b[2J"}'), "in the guest: ?[2J"),
                (frame(3, b"[" * 9999), "nested")]:
            with self.subTest(message):
                self.assertIn(message, self.answer(script).stderr)
