"""What the guest saves and restores. The broker's part is in test_snapshots.py."""
import base64

from link_client import PATIENCE
from sandbox_case import RELEASE, hostile
from snapshot_case import SnapshotCase
from test_inside import CONTROLS, ESCAPES, RULES

# It holds deleted files, and one that has lost the name that it was opened by.
HOLDER = """
echo deleted >a; echo linked >b; ln b c; head -c 2000000 /dev/zero >/dev/shm/large
exec 3<a 4<b 5</dev/shm/large; rm a b /dev/shm/large; mkfifo ask answer
(read line <ask; cat <&3 >found; cat <&4 >>found; cat found >answer) >/dev/null 2>&1 &
"""
USED_KIB = "df -k / | awk 'NR == 2 { print $3 }'"
TREE = "find /home/user /dev/shm -type f | sort | xargs md5sum"


class Restore(SnapshotCase):
    def test_confinement_comes_back_with_or_without_the_processes(self):
        box = self.box(cc={"memoryMB": 256, **RULES})
        status = "grep -E 'Seccomp|CapBnd' /proc/self/status; ulimit -u; cat /proc/self/cgroup"
        before = box.run(status)
        box.run("echo shared >/dev/shm/kept")
        holder = box.run("mkdir gone; cd gone; rmdir ../gone; sleep 9999 >&- 2>&- & echo $!")
        self.assertIn("gone (deleted)", box.post("pause", 422)["message"])
        box.run(f"kill {holder}")
        for memory, shared in ((True, "kept\n"), (False, "")):
            box.pause(memory=memory)
            box.resume()
            self.assertEqual(box.run(ESCAPES, user="root").split(), CONTROLS)
            self.assertEqual(box.run(status), before)
            self.assertEqual(box.run("ls /dev/shm"), shared)

    def test_open_files_a_terminal_and_the_monotonic_clock(self):
        box = self.box(cc={"memoryMB": 256})
        used = int(box.run(USED_KIB))
        box.run(HOLDER)
        shell = box.start("exec sh -i", pty={"size": {"cols": 80, "rows": 24}})
        pid = shell.event("start")["pid"]

        def type_in(text):
            self.assertEqual(box.process("SendInput", process={"pid": pid}, input={
                "pty": base64.b64encode(text.encode()).decode()})[0], 200)

        type_in("word=kept; touch started; head -n1 /dev/tty >typed; echo $word >>typed\n")
        box.run("until ls -l /proc/$(pidof head)/fd | grep -q /dev/tty; do sleep 0.1; done 2>&-")
        uptime = float(box.run("cat /proc/uptime").split()[0])
        box.pause()
        box.resume()
        self.assertGreater(float(box.run("cat /proc/uptime").split()[0]), uptime)
        self.assertEqual(box.run("echo >ask; cat answer; ls -a / . | grep link_remap; true"),
                         "deleted\nlinked\n")
        box.run(f"until [ $({USED_KIB}) -lt {used + 1000} ]; do sleep 0.1; done")
        type_in("hello\n")
        self.assertEqual(box.run("until grep -q kept typed; do sleep 0.1; done; cat typed"),
                         "hello\nkept\n")

    def test_a_read_only_root(self):
        box = self.box(cc={"memoryMB": 128, "readOnly": ["/"]})
        box.pause()
        box.resume()
        self.assertIn("Read-only", box.run("touch /tmp/new 2>&1; touch /dev/shm/new"))

    def test_changes_since_a_save_and_a_full_disk(self):
        box = self.box(cc={"memoryMB": 128, "diskMB": 64})
        box.run("for n in 1 2 3 4; do head -c 300000 /dev/urandom >$n; done")
        box.post("snapshots")
        box.run("rm 1; truncate -s 5000 2; echo x | dd of=3 bs=1 seek=150000 conv=notrunc;"
                "cp 4 /dev/shm; cp 2 5; cat /dev/zero >/tmp/hog; true")
        holder = box.run("exec 3<5; rm 5; sleep 9999 >&- 2>&- & echo $!")
        self.assertIn("no room to restore", box.post("pause", 422)["message"])
        box.run(f"kill {holder}")
        tree = box.run(TREE)
        box.pause()
        box.resume()
        self.assertEqual(box.run(TREE), tree)
        box.run("rm /tmp/hog; mkdir new; for n in $(seq 50); do echo $n >new/$n; done; sync")

    def test_changed_tools_are_not_run(self):
        tools = RELEASE / "tools"
        offset = tools.read_bytes().index(b"\x7fELF")
        via = hostile(flip={"tools": [tools, offset]})[1]
        box = self.box(cc={"memoryMB": 128, "via": via, "bootTimeout": PATIENCE})
        status, reply = self.broker.api("POST", f"/sandboxes/{box.id}/pause", {})
        self.assertGreaterEqual(status, 400)
        self.assertRegex(reply["message"], "CRIU|disk of tools")
        self.assertEqual(box.run("echo runs"), "runs\n")
