"""envd's process service, on the wire, against real guests."""
import base64
import select
import threading
from http.client import IncompleteRead

from envd_case import EnvdCase, Stream, envelope
from link_client import PATIENCE, wait_until


def text(data):
    return base64.b64encode(data).decode()


def numbers(count):
    return "".join(f"{number}\n" for number in range(1, count + 1)).encode()


class Commands(EnvdCase):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.sandbox = cls.new_sandbox(envVars={"SHARED": "yes"})

    def running(self):
        return {each["pid"]: each for each in self.sandbox.process("List")[1]["processes"]}

    def test_users_folders_and_variables(self):
        box = self.sandbox
        self.assertEqual(box.run("echo $USER $PWD $SHARED $E2B_SANDBOX_ID"),
                         f"user /home/user yes {box.id}\n")
        self.assertEqual(box.run("echo $(id -u) $PWD", user="root"), "0 /root\n")
        self.assertEqual(box.run("echo $(id -u) $PWD", user="4242"), "4242 /\n")
        self.assertEqual(box.run("pwd", cwd="~/../../tmp"), "/tmp\n")
        self.assertEqual(box.start("true", user="nemo").finish()[1]["code"], "unauthenticated")
        self.assertEqual(box.start("true", cwd="/no").finish()[1]["code"], "invalid_argument")

    def test_a_tag_selects_a_command_and_its_end_is_kept(self):
        box, chosen = self.sandbox, {"tag": "web"}
        first = box.start("exec sleep 1000", tag="web")
        pid = first.event("start")["pid"]
        self.assertEqual(self.running()[pid]["tag"], "web")
        self.assertEqual(self.running()[pid]["config"]["args"], ["-c", "exec sleep 1000"])
        self.assertEqual(box.process("SendSignal", process=chosen, signal=15), (200, {}))
        for stream in first, box.connect({"process": {"pid": pid}}):
            end = stream.finish()[1]
            self.assertEqual((end["exitCode"], end["error"]), (-1, "signal: terminated"))
        status, error = box.process("SendSignal", process=chosen, signal="SIGNAL_SIGKILL")
        self.assertEqual((status, error["code"]), (404, "not_found"))
        self.assertNotIn(pid, self.running())

    def test_streamed_input_is_acted_on_as_it_arrives(self):
        box = self.sandbox
        cat = box.start("cat")
        chosen = {"pid": cat.event("start")["pid"]}

        def body():
            yield envelope({"start": {"process": chosen}})
            for word in b"one", b"two":
                yield envelope({"keepalive": {}})
                yield envelope({"data": {"input": {"stdin": text(word)}}})
                self.assertEqual(cat.data(), word)
        reply = Stream(self.broker.open_request("POST", "/process.Process/StreamInput", body(),
                                                box.headers))
        self.assertEqual([reply.next(), reply.next()], [{}, {}])
        self.assertEqual(box.process("CloseStdin", process=chosen), (200, {}))
        self.assertEqual(cat.finish()[1]["exitCode"], 0)

    def test_keepalives_and_a_lifetime_that_holds_with_nobody_attached(self):
        stream = self.sandbox.start("exec sleep 1000", headers={
            "Connect-Timeout-Ms": "4000", "Keepalive-Ping-Interval": "1"})
        pid = stream.event("start")["pid"]
        stream.event("keepalive")
        stream.close()
        end = self.sandbox.connect({"process": {"pid": pid}}).finish()[1]
        self.assertEqual(end["status"], "signal: killed")

    def test_the_lifetime_of_one_that_ends_at_exit_is_its_childrens_too(self):
        child, end = self.sandbox.start("sleep 1000 & echo $!; wait", cc={"endsAtExit": True},
                                        headers={"Connect-Timeout-Ms": "4000"}).finish()
        wait_until(lambda: self.sandbox.run(f"test -e /proc/{int(child)} || echo gone"),
                   f"its child is gone, after {end}")

    def test_a_known_id_runs_nothing_and_resumes_at_an_offset(self):
        box, script = self.sandbox, "echo ran >>once; echo abcdef"
        self.assertEqual(box.start(script, cc={"id": "a"}).finish()[0], b"abcdef\n")
        self.assertEqual(box.start(script, cc={"id": "a", "offset": 4}).finish()[0], b"ef\n")
        self.assertEqual(box.start(script, cc={"id": "a", "offset": 8}).finish()[1]["code"],
                         "aborted")
        self.assertEqual(box.run("cat once"), "ran\n")

    def test_unread_output_is_kept_within_a_bound(self):
        box = self.sandbox
        stream = box.start("read go; head -c 3000000 /dev/zero; echo end")
        chosen = {"pid": stream.event("start")["pid"]}
        stream.close()
        box.process("SendInput", process=chosen, input={"stdin": text(b"\n")})
        wait_until(lambda: chosen["pid"] not in self.running(), "it has ended unread")
        stream = box.connect({"process": chosen})
        offset = stream.event("start")["cc"]["offset"]
        output = stream.finish()[0]
        self.assertEqual((offset + len(output), output[-4:]), (3000004, b"end\n"))
        self.assertTrue(900000 < len(output) < 1200000, len(output))
        self.assertEqual(box.connect({"process": chosen}).finish()[0], b"")

    def test_a_stalled_reader_stalls_no_other_call_or_reader(self):
        box, size = self.sandbox, 24 << 20
        stalled = box.start(f"read go; head -c {size} /dev/zero")
        chosen = {"pid": stalled.event("start")["pid"]}
        other = box.connect({"process": chosen})
        other.event("start")
        box.process("SendInput", process=chosen, input={"stdin": text(b"\n")})
        self.assertEqual(box.run("echo alive"), "alive\n")
        output, end = other.finish()
        self.assertEqual((len(output), end["exitCode"]), (size, 0))
        self.assertEqual(stalled.finish()[1]["code"], "resource_exhausted")

    def test_commands_start_side_by_side(self):
        outputs = {}
        threads = [threading.Thread(target=lambda n=n: outputs.update(
            {n: self.sandbox.run(f"echo {n}")})) for n in range(24)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join(PATIENCE)
        self.assertEqual(outputs, {n: f"{n}\n" for n in range(24)})

    def test_bad_requests_get_connect_errors(self):
        box = self.sandbox
        for method, message in [("SendSignal", {"process": {"pid": 1}, "signal": "LOUD"}),
                                ("CloseStdin", {"process": {"id": "a"}}),
                                ("SendInput", {"process": {"pid": 1}, "input": {"stdin": "!"}})]:
            status, error = box.process(method, **message)
            self.assertEqual((status, error["code"]), (400, "invalid_argument"))
        for process in {"cmd": "sh", "args": [1]}, {"cmd": "sh", "envs": {"A=B": "c"}}, {}:
            error = box.stream("/process.Process/Start", {"process": process}).finish()[1]
            self.assertEqual(error["code"], "invalid_argument")
        self.assertEqual(box.process("SendSignal", process={"pid": 1}, signal=9)[0], 404)

    def test_each_command_is_audited_without_its_secrets(self):
        value = self.broker.set_secret().decode()
        self.assertIn(value, self.sandbox.run(f"echo audited {value}"))
        log = self.broker.cli("audit", "--json").stdout.decode()
        self.assertIn("echo audited [secret TOKEN]", log)
        self.assertNotIn(value, log)

    def test_output_survives_a_killed_broker(self):
        box, count = self.sandbox, 100000
        script = f"echo ran >>crash; seq {count}"
        stream = box.start(script, cc={"id": "crash"})
        stream.event("start")
        seen = stream.data()
        quiet = box.start("echo before; read go; echo after")
        chosen = {"pid": quiet.event("start")["pid"]}
        self.assertEqual(quiet.data(), b"before\n")
        box.run("true")  # By now the guest has heard what was taken.
        self.broker.crash_and_restart()
        box.process("SendInput", process=chosen, input={"stdin": text(b"\n")})
        self.assertEqual(box.connect({"process": chosen}).finish()[0], b"after\n")
        rest, end = box.start(script, cc={"id": "crash", "offset": len(seen)}).finish()
        self.assertEqual(end.get("exitCode"), 0, end)
        self.assertTrue(seen + rest == numbers(count))
        self.assertEqual(box.run("cat crash"), "ran\n")

    def test_readers_and_watchers_last_through_a_snapshot_and_a_pause(self):
        box = self.new_sandbox()
        box.run("mkdir seen")
        watcher = box.files("CreateWatcher", path="seen")[1]
        watch = box.stream("/filesystem.Filesystem/WatchDir", {"path": "seen"})
        self.assertEqual(watch.next(), {"start": {}})
        stream = box.start("read go; echo one; read go; seq 3; touch seen/last")
        chosen = {"pid": stream.event("start")["pid"]}
        self.assertEqual(box.control("POST", "/snapshots", {})[0], 201)
        box.process("SendInput", process=chosen, input={"stdin": text(b"\n")})
        self.assertEqual(stream.data(), b"one\n")
        wait_until(lambda: not box.run("touch seen/first") and
                   select.select([watch.reply], [], [], 1)[0], "the watch goes on")
        self.assertEqual(watch.next()["filesystem"]["name"], "first")
        self.assertEqual(box.control("POST", "/pause", {})[0], 204)
        self.assertRaises((IncompleteRead, ConnectionError), stream.next)
        self.assertEqual(box.control("POST", "/connect", {"timeout": 3600})[0], 201)
        self.assertEqual(box.files("GetWatcherEvents", **watcher)[0], 200)
        box.process("SendInput", process=chosen, input={"stdin": text(b"\n")})
        self.assertEqual(box.connect({"process": chosen}).finish()[0], numbers(3))
        events = box.files("GetWatcherEvents", **watcher)[1]["events"]
        self.assertEqual(events[0], {"name": "last", "type": "EVENT_TYPE_CREATE"})

    def test_signals_work_when_the_workload_is_out_of_processes(self):
        box = self.new_sandbox(cc={"memoryMB": 192})
        stream = box.start("(while :; do read x <&3 & done) 3<&0 2>/dev/null; echo full; read x")
        chosen = {"pid": stream.event("start")["pid"]}
        self.assertEqual(stream.data(), b"full\n")
        for _ in range(3):  # These take the last places.
            box.start("read x").next()
        output, end = box.start("echo ran").finish()
        self.assertRegex(f"{output} {end}", "temporarily unavailable|out of processes")
        box.process("SendSignal", process=chosen, signal=9, cc={"group": True})
        self.assertEqual(stream.finish()[1]["status"], "signal: killed")
        self.assertEqual(box.run("echo alive"), "alive\n")

    def test_a_killed_sandbox_cuts_streams_and_answers_502(self):
        box = self.new_sandbox()
        stream = box.start("sleep 1000")
        stream.event("start")
        self.assertEqual(self.broker.request("GET", "/health", None, box.headers)[0], 204)
        box.kill()
        self.assertRaises((IncompleteRead, ConnectionError), stream.next)
        gone = 502, {"code": 502, "message": "The sandbox was not found", "sandboxId": box.id}
        self.assertEqual(self.broker.request("GET", "/health", None, box.headers), gone)
        self.assertEqual(box.process("List"), gone)
