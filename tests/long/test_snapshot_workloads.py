"""Real programs of the `base` image through pause, resume and fork, and the benchmarks' sizes."""
import base64
import json
import secrets
import shlex
import shutil
import subprocess

from egress_servers import Internet
from sandbox_case import MANIFEST, RELEASE, SANDBOX, write_manifest
from snapshot_case import SnapshotCase

PYTHON_STATE = """
import os, sys, zlib
state = os.urandom(1 << 20) * 100
for line in sys.stdin:
    print(os.getpid(), len(state), zlib.crc32(state), line, end="", flush=True)
"""

NODE_SERVER = """
let count = 0;
require('http').createServer((_, reply) => reply.end(`${process.pid} ${++count}`))
    .listen(3000, () => console.log('listening'));
"""

NODE_CLIENT = """
const headers = {authorization: `Bearer ${process.env.TOKEN}`};
require('readline').createInterface({input: process.stdin}).on('line', (path) => {
  require('https').get(process.env.API + path, {headers}, (reply) => {
    reply.resume().on('end', () => console.log(reply.statusCode, path));
  }).on('error', (error) => console.log(error.code, path));
});
"""

# Prints the tree, changes it at random, and prints it again. Part of it is the image's.
CHURN = """
import errno, json, os, random, shutil, stat, sys, zlib
random.seed(sys.argv[1])
TOPS = ["/srv", "/usr/share/git-core", "/etc/apt"]
def paths():
    return sorted(os.path.join(top, name) for each in TOPS
                  for top, folders, files in os.walk(each) for name in folders + files)
def xattrs(path):
    try:
        return os.listxattr(path, follow_symlinks=False)
    except OSError as error:  # An image that has none does not support them.
        assert error.errno == errno.ENOTSUP
        return []
def describe(path):
    s = os.lstat(path)
    body = (os.readlink(path) if stat.S_ISLNK(s.st_mode) else
            zlib.crc32(open(path, "rb").read()) if stat.S_ISREG(s.st_mode) else None)
    return [s.st_mode, s.st_uid, s.st_gid, s.st_size, s.st_nlink, s.st_mtime_ns, body,
            {name: os.getxattr(path, name, follow_symlinks=False).hex()
             for name in xattrs(path)}]
print(json.dumps({path: describe(path) for path in paths()}))
def pick(test):
    return random.choice([path for path in paths() if test(path) and not os.path.islink(path)])
def new():
    return f"{random.choice([*TOPS, pick(os.path.isdir)])}/{random.getrandbits(32):x}"
for size in 0, 5000, 1500000:
    with open(new(), "wb") as file:
        file.seek(random.randrange(3) * 100000)
        file.write(random.randbytes(size))
with open(pick(os.path.isfile), "r+b") as file:
    file.write(random.randbytes(3000))
os.mkdir(new())
os.mkfifo(new())
os.symlink(pick(os.path.isfile), new())
os.link(pick(os.path.isfile), new())
os.rename(pick(os.path.isfile), new())
os.chown(pick(os.path.isfile), random.randrange(2000), random.randrange(2000))
os.chmod(pick(os.path.isfile), random.randrange(0o10000))
os.setxattr(pick(os.path.isfile), f"user.n{random.randrange(3)}", random.randbytes(200))
os.truncate(pick(os.path.isfile), random.randrange(9000))
os.unlink(pick(os.path.isfile))
if int(sys.argv[1]) % 4 == 3:
    shutil.rmtree(folder := pick(os.path.isdir))
    os.mkdir(folder)
print(json.dumps({path: describe(path) for path in paths()}))
"""


def start(box, *words, **options):
    """The process's selector."""
    stream = box.start(f"exec {shlex.join(words)}", **options)
    selector = {"pid": stream.event("start")["pid"]}
    return selector, stream


def ask(box, selector, line, kind="stdin", end=b"\n"):
    stream = box.connect({"process": selector})
    stream.event("start")
    box.process("SendInput", process=selector, input={kind: base64.b64encode(line).decode()})
    answer = b""
    while end not in answer:
        event = stream.next()["event"]
        answer += b"".join(map(base64.b64decode, event.get("data", {}).values()))
    stream.close()
    return answer.decode()


class Workloads(SnapshotCase):
    @classmethod
    def prepare(cls, broker):
        internet = cls.enterClassContext(Internet(broker.folder))
        cls.api = internet.https("api.test")
        internet.configure(broker.home)
        subprocess.run([SANDBOX, "image", "build-base"], env=broker.env, check=True)

    def test_python_node_a_shell_and_git_survive_onto_the_next_release(self):
        box = self.box(templateID="base")
        python, stream = start(box, "python3", "-c", PYTHON_STATE)
        stream.close()
        node, stream = start(box, "node", "-e", NODE_SERVER)
        self.assertEqual(stream.data(), b"listening\n")
        shell, stream = start(box, "bash", pty={"size": {"cols": 80, "rows": 24}})
        stream.close()
        ask(box, shell, b"word=remem; echo $((6*7))!\n", "pty", b"42!")
        git = "cd tree; git fsck 2>&1; git log --format=%H; git status --short"
        tree = box.run("git init -q tree; cp -r /usr/share/git-core tree; (cd tree; git add .;"
                       "git -c user.name=a -c user.email=a@a.test commit -qm one; touch new);"
                       + git)
        self.assertEqual(box.run("curl -s 127.0.0.1:3000"), f"{node['pid']} 1")
        state = ask(box, python, b"before\n")
        self.assertRegex(state, f"^{python['pid']} {100 << 20} ")

        box.pause()
        self.assertGreater(box.info()["cc"]["snapshot"]["cc"]["sentBytes"], 100 << 20)
        self.broker.crash_and_restart()
        folder = shutil.copytree(RELEASE, self.broker.folder / "next")
        write_manifest(folder, "next", f"{MANIFEST['cmdline']} release=next")
        self.broker.cli("release", "add", folder)
        box.resume()

        self.assertIn("release=next", box.run("cat /proc/cmdline"))
        self.assertIn(state.replace("before", "after"),
                      ask(box, python, b"after\n", end=b"after\n"))
        self.assertEqual(box.run("curl -s 127.0.0.1:3000"), f"{node['pid']} 2")
        ask(box, shell, b"echo ${word}bered\n", "pty", b"remembered")
        self.assertEqual(box.run(git), tree)

    def test_files_are_exact_after_20_rounds(self):
        box = self.box(templateID="base")
        saved = first = None
        for round in range(21):
            before, after = map(json.loads, box.run(
                shlex.join(["python3", "-c", CHURN, str(round)]), user="root").splitlines())
            first = first or before
            self.assertEqual(before, saved or before, f"round {round}")
            saved = after
            if round < 20:
                box.pause(memory=round % 4 == 0)
                box.resume()
        self.assertTrue(set(first) - set(saved), "files of the image were deleted")
        self.assertTrue(any(entry[-1] for entry in saved.values()), "there are xattrs")
        self.broker.await_collected()
        self.assertEqual([(len(self.broker.objects()),)],
                         self.broker.sql("SELECT COUNT(*) FROM snapshot_objects"))

    def test_a_running_node_client_makes_injected_calls_in_each_fork(self):
        token = secrets.token_hex(16)
        self.broker.cli("secret", "set", "TOKEN", "--host", self.api.authority,
                        input=token.encode())
        source = self.box(templateID="base", envVars={"API": self.api.url},
                          cc={"secrets": ["TOKEN"], "allow": [self.api.rule]})
        client, stream = start(source, "node", "-e", NODE_CLIENT)
        stream.close()

        def status(box, path):
            line = f"{path}\n".encode()
            return ask(box, client, line, end=line).split()[-2]

        self.assertEqual(status(source, "/source"), "200")
        one, two = (self.box(result["sandbox"]) for result in source.post("fork", count=2))
        for box, path in (one, "/one"), (two, "/two"), (source, "/again"):
            self.assertEqual(status(box, path), "200")
            self.assertEqual(self.broker.audited(box, "egress.request")[0]["path"], path)
        self.broker.cli("secret", "revoke", "TOKEN", "--sandbox", one.id)
        self.assertEqual((status(one, "/revoked"), status(two, "/still")), ("403", "200"))
        self.assertEqual(
            [(request.target, request.headers["Authorization"]) for request in self.api.requests],
            [(path, f"Bearer {token}") for path in ("/source", "/one", "/two", "/again", "/still")])

    def test_a_small_change_to_a_large_disk_is_a_small_snapshot(self):
        done = subprocess.run([SANDBOX, "bench", "snapshot-size", "--json"], env=self.broker.env,
                              stdout=subprocess.PIPE, check=True)
        figures = json.loads(done.stdout)
        self.assertTrue(1 < figures["stored_mb"] < 10 and 1 < figures["sent_mb"] < 10, figures)
