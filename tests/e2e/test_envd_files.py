"""envd's file calls and signed URLs, on the wire, against real guests."""
import base64
import gzip
import hashlib
import os
import time
import urllib.parse

from envd_case import EnvdCase
from link_client import wait_until


def signed(token, path, operation, /, user="", expiry=None, **changes):
    fields = [path, operation, user, token] + ([] if expiry is None else [str(expiry)])
    digest = base64.b64encode(hashlib.sha256(":".join(fields).encode()).digest()).decode()
    query = {"path": path, "username": user, "signature": "v1_" + digest.rstrip("="),
             "signature_expiration": expiry, **changes}
    return "/files?" + urllib.parse.urlencode({k: v for k, v in query.items() if v})


class Files(EnvdCase):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.sandbox = cls.new_sandbox()

    def test_a_large_file_goes_both_ways_in_bounded_memory(self):
        def peak_kib():
            with open(f"/proc/{self.broker.process.pid}/status") as status:
                return next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
        data, before = os.urandom(32 << 20), peak_kib()
        self.assertEqual(self.sandbox.upload("big", data)[0], 200)
        self.assertTrue(self.sandbox.download("big") == (200, data))
        self.sandbox.files("Remove", path="big")
        if "asan" not in os.environ.get("CC_BIN", ""):  # It keeps what is freed.
            self.assertLess(peak_kib() - before, 16 << 10)

    def test_a_download_is_an_inert_attachment(self):
        name = 'a"\r\nX: é.html'
        self.sandbox.upload(name, b"<script>")
        reply = self.broker.open_request("GET", "/files?path=" + urllib.parse.quote(name), None,
                                         self.sandbox.headers)
        self.assertEqual(reply.read(), b"<script>")
        for header, value in {
                "Content-Type": "application/octet-stream", "X-Content-Type-Options": "nosniff",
                "Content-Disposition": "attachment; filename*=UTF-8''a%22%0D%0AX%3A%20%C3%A9.html",
        }.items():
            self.assertEqual(reply.getheader(header), value)
        self.assertIn("sandbox", reply.getheader("Content-Security-Policy"))

    def test_no_path_leaves_the_workload(self):
        box = self.sandbox
        box.run("ln -s ../../../../.. up; ln -s /proc/1/root magic; ln -s /proc/self/fd/1 stream")
        passwd = box.download("/etc/passwd")
        self.assertIn(b"user:", passwd[1])
        for path in "../../../../etc/passwd", "up/etc/passwd":
            self.assertEqual(box.download(path), passwd)
        for path in "/../init", "up/init", "up/supervisor":  # The guest's own root has these.
            self.assertEqual(box.download(path)[0], 404)
        for path in "magic/etc/passwd", "/proc/self/root/etc/passwd", "/proc/1/exe", "stream":
            for status, error in box.download(path), box.upload(path, b"x"):
                self.assertEqual(status, 400, path)
                self.assertIn("magic link", error["message"])
        for method in "Stat", "ListDir", "MakeDir", "Remove", "CreateWatcher":
            self.assertIn("magic link", box.files(method, path="magic/tmp")[1]["message"])
        self.assertEqual(box.files("Move", source="up", destination="magic/tmp/x")[0], 400)
        self.assertIn(b"supervisor", box.download("/proc/1/status")[1])

    def test_removing_and_listing_follow_no_link(self):
        box = self.sandbox
        box.run("mkdir -p kept tree/inner; touch kept/file; ln -s ~/kept tree/inner/link")
        entries = box.files("ListDir", path="tree", depth=9)[1]["entries"]
        self.assertEqual([(each["name"], each.get("symlinkTarget")) for each in entries],
                         [("inner", None), ("link", "/home/user/kept")])
        self.assertEqual(box.files("Remove", path="tree"), (200, {}))
        self.assertEqual(box.run("ls kept; test ! -e tree"), "file\n")
        for path in "", "/", "/dev":
            self.assertIn(box.files("Remove", path=path)[0], (400, 403))

    def test_odd_files_get_quick_errors(self):
        box = self.sandbox
        box.run(r"mkdir odd; mkfifo odd/fifo; ln -s nowhere odd/link; touch odd/$(printf 'z\377')")
        for path in "odd/fifo", "/dev/zero", "odd":
            self.assertEqual(box.download(path)[0], 400)
            self.assertEqual(box.upload(path, b"x")[0], 400)
        entries = box.files("ListDir", path="odd")[1]["entries"]
        self.assertEqual([(each["name"], each["type"][10:]) for each in entries],
                         [("fifo", "UNSPECIFIED"), ("link", "SYMLINK"), ("z?", "FILE")])
        self.assertEqual(box.files("MakeDir", path="odd")[1]["code"], "already_exists")
        self.assertEqual(box.files("MakeDir", path="odd/fifo")[1]["code"], "invalid_argument")
        self.assertEqual(box.files("Stat", path="odd/fifo/x")[1]["code"], "not_found")

    def test_a_stalled_download_blocks_nothing_and_its_worker_ends_with_it(self):
        box = self.sandbox
        box.run("truncate -s 1G sparse")

        def workers():
            return int(box.run("grep -lx supervisor /proc/[0-9]*/comm | wc -l")) - 1
        stalled = self.broker.open_request("GET", "/files?path=sparse", None, box.headers)
        self.assertEqual(box.files("Stat", path="sparse")[1]["entry"]["size"], str(1 << 30))
        wait_until(lambda: workers() == 1, "only the download has a worker")
        stalled.close()
        wait_until(lambda: workers() == 0, "the worker has ended")

    def test_a_full_disk_is_507(self):
        box = self.new_sandbox(cc={"diskMB": 64})
        box.run("touch spare; fallocate -l 1M spare; touch full; fallocate -l 64M full; rm spare")
        status, error = box.upload("more", bytes(8 << 20))
        self.assertEqual((status, error["code"]), (507, 507))
        self.assertEqual(box.files("Remove", path="full")[0], 200)
        self.assertEqual(box.upload("fits", b"x")[0], 200)
        self.assertEqual(box.upload("/dev/read-only", b"x")[0], 403)

    def test_gzip_and_bad_uploads(self):
        box, coded = self.sandbox, {"Content-Encoding": "gzip"}
        packed = gzip.compress(b"text" * 100000)
        self.assertEqual(box.upload("packed", packed, coded)[0], 200)
        for body, headers, message in [
                (b"x", {"Content-Encoding": "br"}, "gzip or identity"),
                (b"x", {"Content-Type": "text/plain"}, "octet-stream"),
                (b"x", {"X-Metadata-A": "b" * 5000}, "4096 bytes"),
                (b"--b\r\n", {"Content-Type": "multipart/form-data; boundary=b"}, "boundary")]:
            status, error = box.upload("packed", body, headers)
            self.assertEqual(status, 400)
            self.assertIn(message, error["message"])
        self.assertTrue(box.download("packed") == (200, b"text" * 100000))
        self.assertIn("cut short", box.upload("packed", packed[:-4], coded)[1]["message"])

    def test_a_polling_watcher_follows_a_tree(self):
        box = self.sandbox
        box.run("mkdir -p watched/old")
        watcher = box.files("CreateWatcher", path="watched", recursive=True)[1]

        def expect(script, *wanted):
            box.run("cd watched; " + script)
            seen = []

            def poll():
                events = box.files("GetWatcherEvents", **watcher)[1]["events"]
                seen.extend(f"{each['type'][11:]} {each['name']}" for each in events)
                return wanted[-1] in seen
            wait_until(poll, wanted[-1])
            self.assertEqual(list(dict.fromkeys(seen)), list(wanted))
        expect("echo >old/a; chmod 600 old/a", "CREATE old/a", "WRITE old/a", "CHMOD old/a")
        expect("mv old new", "RENAME old", "CREATE new", "CREATE new/a")
        expect("rm new/a", "REMOVE new/a")
        self.assertEqual(box.files("RemoveWatcher", **watcher), (200, {}))
        self.assertEqual(box.files("GetWatcherEvents", **watcher)[0], 404)

    def test_a_signature_holds_for_one_path_user_direction_and_time(self):
        box, request, soon = self.sandbox, self.broker.request, int(time.time()) + 600
        box.upload("shared", b"yes")
        box.upload("private", b"no")
        read = box.token, "shared", "read"
        self.assertEqual(request("GET", signed(*read, expiry=soon)), (200, b"yes"))
        for url in [signed(*read, path="private"), signed(*read, username="root"),
                    signed(*read, expiry=soon, signature_expiration=soon + 1),
                    signed(*read, expiry=soon, signature_expiration=None),
                    signed(*read, expiry=soon - 1200), signed(box.token, "shared", "write"),
                    signed("0" * 64, "shared", "read"), signed(*read, signature="v1_"),
                    signed(box.token, "shared:read:root", "write", path="shared",
                           username="root:write:"),
                    "/files?path=shared"]:
            self.assertIn(request("GET", url)[0], (400, 401), url)
        raw = {"Content-Type": "application/octet-stream"}
        self.assertEqual(request("POST", signed(*read), b"changed", raw)[0], 401)
        self.assertEqual(request("GET", signed(*read), None, {"E2b-Sandbox-Id": "a" * 20})[0], 401)
        self.assertEqual(box.download("shared"), (200, b"yes"))
