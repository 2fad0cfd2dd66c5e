"""`cc-sandbox run` behaves as `docker run` does, and leaves nothing behind."""
import fcntl
import hashlib
import os
import pty
import random
import signal
import struct
import subprocess
import termios
import threading
import time
from pathlib import Path

from link_client import PATIENCE, process_status, wait_until
from sandbox_case import SandboxCase, descendants

MIB = 1 << 20


class Behaviour(SandboxCase):
    def test_input_output_and_status_pass_through(self):
        done = self.shell("cat; echo oops >/dev/stderr; exit 7", input=b"hi\n", status=7)
        self.assertEqual(done.stdout, b"hi\n")
        self.assertIn("\noops\n", done.stderr)
        self.assertIn("the TEE is simulated", done.stderr)

    def test_arguments_and_variables_stay_text(self):
        self.env.update(MINE="passed on", UNNAMED="kept back")
        odd = "a b\n'\"$(id)` \u00e9"
        done = self.cli("run", "--tee", "sim", "-e", f"A={odd}", "-e", "MINE", "--cpus", "2",
                        "--memory", "256M", "sh", "-c",
                        'printf "%s|" "$A" "$MINE" "$UNNAMED" "$@" $(nproc) $PWD', "sh", odd, "")
        self.assertEqual(done.stdout.decode(), f"{odd}|passed on||{odd}||2|/home/user|")

    def test_a_missing_command_is_127(self):
        done = self.cli("run", "--tee", "sim", "--", "nonesuch", status=127)
        self.assertIn("cannot run nonesuch: No such file", done.stderr)

    def test_it_ends_with_its_command_whatever_is_left_running_or_unread(self):
        with open("/dev/zero", "rb") as endless:
            process = self.start("sleep 9999 & seq 30000; kill -9 $$", stdin=endless)
        output = process.communicate(timeout=PATIENCE)[0]
        self.assertEqual(output.split(), [b"%d" % n for n in range(1, 30001)])
        self.assertEqual(process.returncode, 128 + signal.SIGKILL)

    def test_a_reader_that_leaves_ends_it(self):
        process = self.start("yes")
        self.assertEqual(process.stdout.readline(), b"y\n")
        pids = self.vm_processes()
        process.stdout.close()
        self.assertEqual(process.wait(PATIENCE), 128 + signal.SIGPIPE)
        self.assert_all_gone(pids)

    def test_a_terminal_with_its_size(self):
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        self.addCleanup(os.close, theirs)
        fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", 30, 100, 0, 0))
        before = termios.tcgetattr(theirs)
        script = "trap 'stty size' WINCH; stty size; while :; do sleep 0.1; done"
        process = self.start(script, "-it", stdin=theirs, stdout=theirs)

        def expect(text):
            seen = b""
            while text not in seen:
                seen += os.read(ours, 100)

        expect(b"30 100\r\n")
        fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", 40, 120, 0, 0))
        process.send_signal(signal.SIGWINCH)
        expect(b"40 120\r\n")
        os.write(ours, b"\x03")
        self.assertEqual(process.wait(PATIENCE), 128 + signal.SIGINT)
        self.assertEqual(termios.tcgetattr(theirs), before)

    def test_a_terminal_gets_the_end_of_piped_input(self):
        self.assertRegex(self.shell("wc -c", "-it", input=b"abc").stdout, rb"3\r\n$")

    def test_two_at_once_from_a_cold_home(self):
        both = [self.start(f"echo {name}; read line; echo {name} $line") for name in "ab"]
        self.assertEqual([process.stdout.readline() for process in both], [b"a\n", b"b\n"])
        self.assertEqual([process.communicate(b"%d\n" % index, timeout=PATIENCE)[0]
                          for index, process in enumerate(both)], [b"a 0\n", b"b 1\n"])
        self.assertEqual(self.log().count("is serving"), 1)

    def test_200_mb_come_back_unchanged_in_bounded_memory(self):
        # ASan would keep freed memory back, and that is not the program's.
        self.env["ASAN_OPTIONS"] = "quarantine_size_mb=1"
        process = self.start("echo; cat; cat /proc/1/status >&2", "--memory", "128M")
        process.stdout.readline()
        broker = self.broker_pid()
        watched = [process.pid, broker, descendants(broker)[0]]

        def peaks():
            return [int(process_status(pid)["VmHWM"].split()[0]) * 1024 for pid in watched]

        before, sent, received = peaks(), hashlib.sha256(), hashlib.sha256()

        def feed():
            source = random.Random(1)
            for _ in range(200):
                block = source.randbytes(MIB)
                sent.update(block)
                process.stdin.write(block)
            process.stdin.flush()

        feeder = threading.Thread(target=feed, daemon=True)
        feeder.start()
        time.sleep(3)  # A stalled reader must stall the writer, not fill a buffer.
        for _ in range(200):
            received.update(process.stdout.read(MIB))
        feeder.join()
        for old, new in zip(before, peaks()):
            self.assertLess(new - old, 32 * MIB)
        self.assertEqual(process.communicate(timeout=PATIENCE)[0], b"")
        self.assertEqual((process.returncode, received.digest()), (0, sent.digest()))


class Endings(SandboxCase):
    def running(self, script="echo up; sleep 9999; echo late", *options):
        process = self.start(script, *options)
        self.assertEqual(process.stdout.readline(), b"up\n")
        return process, self.vm_processes()

    def assert_ends(self, process, pids, status, message=""):
        output, errors = process.communicate(timeout=PATIENCE)
        self.assertEqual((process.returncode, output), (status, b""), errors)
        self.assertIn(message, errors.decode())
        self.assert_all_gone(pids)

    def test_ctrl_c(self):
        process, pids = self.running("echo up; exec sleep 9999")
        process.send_signal(signal.SIGINT)
        self.assert_ends(process, pids, 130)

    def test_a_signal_reaches_the_command_past_unread_input(self):
        with open("/dev/zero", "rb") as endless:
            process = self.start("trap 'exit 3' TERM; sleep 1; echo up; while :; do sleep 1; done",
                                 stdin=endless)
        process.stdout.readline()
        pids = self.vm_processes()
        process.terminate()
        self.assert_ends(process, pids, 3)

    def test_ctrl_c_during_the_boot(self):
        self.cli("secret", "ls")
        process = self.start("echo never")
        wait_until(lambda: len(descendants(self.broker_pid())) > 1, "the launcher has a child")
        pids = descendants(self.broker_pid())
        process.send_signal(signal.SIGINT)
        self.assert_ends(process, pids, -signal.SIGINT)

    def test_timeout(self):
        process, pids = self.running("echo up; sleep 9999", "--timeout", "5")
        self.assert_ends(process, pids, 125, "reached its timeout of 5 s")

    def test_kill_9_of_the_cli(self):
        process, pids = self.running()
        process.kill()
        self.assert_ends(process, pids, -signal.SIGKILL)

    def test_kill_9_of_the_broker(self):
        process, pids = self.running()
        os.kill(self.broker_pid(), signal.SIGKILL)
        self.assert_ends(process, pids, 125, "the broker was lost")
        self.cli("secret", "ls")

    def test_kill_9_of_qemu(self):
        process, pids = self.running()
        qemu = next(pid for pid in pids if process_status(pid)["Name"].startswith("qemu"))
        os.kill(qemu, signal.SIGKILL)
        self.assert_ends(process, pids, 125, "QEMU was killed by signal 9")

    def test_broker_stop(self):
        process, pids = self.running()
        self.cli("broker", "stop")
        self.assert_ends(process, pids, 125, "broker was")


class Usage(SandboxCase):
    def test_without_a_tee_it_refuses_and_says_how_to_simulate(self):
        if subprocess.run(["cc-launch", "--doctor"], env=self.env,
                          stdout=subprocess.DEVNULL).returncode == 0:
            self.skipTest("this host has a TEE")
        done = self.cli("run", "--", "true", status=125)
        self.assertRegex(done.stderr, "cannot launch (snp|tdx): ")
        self.assertIn("--tee sim", done.stderr)
        self.assertEqual(self.log(), "")

    def test_the_environment_does_not_choose_simulation_for_another_host(self):
        self.env["CC_TEE"] = "sim"
        done = self.cli("run", "--via", "env", "--", "true", status=125)
        self.assertIn("with --via, name the TEE", done.stderr)

    def test_a_missing_qemu(self):
        self.cli("secret", "ls")  # The broker's own PATH still has it.
        self.env["PATH"] = str(self.folder)
        self.assertRegex(self.shell("true", status=125).stderr, "qemu-system-x86.*install")

    def test_mistakes_name_the_cause_and_boot_nothing(self):
        for options, message in [
                (["--tee", "sev"], "snp, tdx, sim"), (["--cpus", "0"], "from 1 to 64"),
                (["--memory", "lots"], "such as 512M"), (["--memory", "16M"], "from 128"),
                (["--timeout", "-1"], "--timeout must be"), (["--image", "../x"], "no image"),
                (["--secret", "NONE"], "no secret NONE"), (["-e", "1=x"], "no digit"),
                (["-e", "NOT_SET_HERE"], "NAME=VALUE"), (["--nope=hunter2"], "--nope is not"),
                (["--release", "none"], "no release none"), (["-e", b"A=\xff"], "UTF-8"),
                (["--via", "seq 9999 >&2; echo no route >&2; false"], "the host says: no route")]:
            with self.subTest(options):
                errors = self.shell("true", *options, status=125).stderr
                self.assertIn(message, errors)
                self.assertNotIn("hunter2", errors)
        self.assertIn("name a command", self.cli("run", "--tee", "sim", status=125).stderr)
        self.assertNotIn("attested", self.log())

    def test_every_command_has_help(self):
        for command in "run secret release doctor selftest bench broker".split():
            text = self.cli(command, "--help").stdout.decode()
            self.assertIn(f"Usage: cc-sandbox {command}", text)
        self.assertIn("no command", self.cli("frobnicate", status=2).stderr)

    def test_a_home_that_others_can_change_is_refused(self):
        self.home.mkdir()
        self.home.chmod(0o777)
        self.assertIn("another user can change", self.cli("secret", "ls", status=1).stderr)
        self.home.chmod(0o700)

    def test_a_long_home(self):
        self.env["CC_HOME"] = str(Path(self.home, "x" * 200))
        self.cli("secret", "ls")
