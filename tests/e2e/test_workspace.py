"""run --workspace: what goes in, what comes back, and what never does."""
import os
import pty
import re
import subprocess
import tarfile

from forged_archive import forged_archive
from link_client import PATIENCE
from sandbox_case import SandboxCase


def contents(folder):
    return {path.relative_to(folder): os.readlink(path) if path.is_symlink()
            else (path.read_bytes(), os.access(path, os.X_OK))
            for path in folder.rglob("*") if path.is_symlink() or path.is_file()}


class Workspace(SandboxCase):
    def setUp(self):
        super().setUp()
        self.repository = self.folder / "it's here"
        self.patch = self.folder / "changes.patch"
        self.env["GIT_CONFIG_GLOBAL"] = "/dev/null"
        self.write({"kept": "same\n", "edited": "one\n", "removed": "bye\n", "sub/file": "deep\n",
                    ".gitignore": "build/\n*.lock\n", "tracked.lock": "1\n", "crlf": "a\r\nb\r\n"})
        self.git("init", "-q")
        self.git("add", "-f", ".")

    def write(self, files):
        for name, text in files.items():
            (self.repository / name).parent.mkdir(parents=True, exist_ok=True)
            (self.repository / name).write_bytes(text.encode())

    def git(self, *words):
        subprocess.run(["git", "-C", self.repository, *words], check=True, env=self.env)

    def work(self, script, *options, folder=None, **more):
        return self.shell(script, "--workspace", folder or self.repository, *options, **more)

    def patched(self):
        return set(re.findall(r"^diff --git a/(\S+)", self.patch.read_text(), re.MULTILINE))

    def test_changes_come_back_as_a_patch_and_nothing_is_written(self):
        before = contents(self.repository)
        done = self.work(r"""cat kept; echo two >>edited; rm removed; chmod +x sub/file
            printf '\0\1\377' >binary; ln -s kept link; echo odd >"$(printf 'n\n\\"\377')"; : >-dash
            ln edited twin; mkdir build; echo big >build/out; echo 2 >tracked.lock
            printf 'a\r\nc\r\n' >crlf; exit 3""", status=3)
        self.assertEqual(done.stdout, b"same\n")
        self.assertIn("1 new files are left out", done.stderr)
        self.assertEqual(contents(self.repository), before)
        subprocess.run(re.search("then run: (.*)", done.stderr)[1], shell=True, check=True,
                       env=self.env, stderr=subprocess.DEVNULL)
        after = {str(name): value for name, value in contents(self.repository).items()
                 if before.get(name) != value}
        self.assertEqual(after, {
            "edited": (b"one\ntwo\n", False), "twin": (b"one\ntwo\n", False), "link": "kept",
            "sub/file": (b"deep\n", True), "binary": (b"\0\1\377", False), "-dash": (b"", False),
            os.fsdecode(b'n\n\\"\377'): (b"odd\n", False), "tracked.lock": (b"2\n", False),
            "crlf": (b"a\r\nc\r\n", False)})
        self.assertFalse((self.repository / "removed").exists())
        self.assertEqual(list((self.folder / "tmp").iterdir()), [])

    def test_hooks_settings_and_credentials_stay_apart(self):
        self.write({".husky/pre-commit": "true\n", "team.ini": "[a]\nb = c\n", ".env": "KEY=hush\n",
                    "scripts/lint": "true\n"})
        (self.repository / ".husky/pre-push").symlink_to("../scripts/lint")
        self.git("config", "core.hooksPath", ".husky/_")
        self.git("config", "include.path", "../team.ini")
        self.git("config", "--add", "include.path", "../later.ini")
        self.git("config", "remote.origin.url", "https://me:hush@git.test/r.git")
        self.git("config", "http.extraHeader", "Authorization: hush")
        before = contents(self.repository)
        done = self.work("""grep -r hush .; grep url .git/config; mkdir -p .husky/_ sub/.git .GIT
            for f in .git/config .git/hooks/pre-commit .husky/pre-commit .husky/_/pre-commit .env \\
                team.ini later.ini scripts/lint sub/.git/config .GIT/config 'git~1' edited; do
                echo evil >>$f; done""", "--exclude", ".env", "--patch", self.patch, "--apply")
        self.assertEqual(done.stdout, b"\turl = https://git.test/r.git\n")
        self.assertEqual(self.patched(), {"edited"})
        after = contents(self.repository)
        self.assertEqual([str(name) for name in after if after[name] != before.get(name)],
                         ["edited"])

    def test_no_other_repository_gets_hooks_or_settings(self):
        self.write({"inner/hooks/pre-commit": "true\n", "inner/code": "1\n"})
        self.git("init", "-q", "inner")
        self.git("-C", "inner", "config", "core.hooksPath", "hooks")
        self.git("init", "-q", "--bare", "mirror")
        (self.repository / ".git/hooks").mkdir(exist_ok=True)
        (self.repository / ".git/hooks/pre-push").symlink_to("../../step")
        (self.repository / "step").symlink_to("unborn")
        self.work("""mkdir new; rm step; for f in inner/hooks/pre-commit inner/code mirror/config \\
            mirror/hooks/update new/HEAD step unborn; do echo evil >>$f; done""",
                  "--patch", self.patch)
        self.assertEqual(self.patched(), {"inner/code"})

    def test_a_plain_folder_may_hold_the_users_settings(self):
        plain = self.folder / "plain"
        plain.mkdir()
        (plain / "settings").write_text("[a]\nb = c\n")
        self.env.update(GIT_CONFIG_GLOBAL=str(plain / "settings"))
        self.work("echo evil | tee -a settings code", "--patch", self.patch, folder=plain)
        self.assertEqual(self.patched(), {"code"})

    def test_a_link_leads_nowhere_outside(self):
        outside = self.folder / "outside"
        outside.mkdir()
        (outside / "key").write_text("private\n")
        (self.repository / "out").symlink_to(outside)
        done = self.work("cat out/key; rm out; mkdir out; echo x >out/key", "--apply")
        self.assertEqual(done.stdout, b"")
        self.assertEqual((self.repository / "out/key").read_text(), "x\n")
        self.assertEqual((outside / "key").read_text(), "private\n")

    def test_a_forged_archive_is_refused(self):
        file, hard = tarfile.REGTYPE, tarfile.LNKTYPE
        forge = ("cat >/tmp/f; rm /bin/sh; printf '#!/bin/ash\\ncat /tmp/f' >/bin/sh; "
                 "chmod +x /bin/sh")
        self.git("config", "core.hooksPath", "hooks")
        before = contents(self.repository)
        for members, message in [
                ([("../escaped", file, "x")], "outside its folder"),
                ([("d/pre-commit", file, "x"), ("e", hard, "d")], "links to a file"),
                ([("d", file, "x"), ("d/e", hard, "d")], "below a file"),
                ([("d", file, "D kept\n", {"SCHILY.realsize": "0"})], "size is not")]:
            done = self.work(forge, "-u", "root", "--apply", input=forged_archive(*members),
                             status=125)
            self.assertIn(message, done.stderr)
        self.assertEqual(contents(self.repository), before)
        self.assertFalse((self.folder / "escaped").exists())

    def test_a_subfolder_and_a_timeout(self):
        done = self.work("echo more >>file; echo 1 >a.lock; sleep 1000", "--timeout", "5",
                         "--apply",
                         folder=self.repository / "sub", status=125)
        self.assertEqual((self.repository / "sub/file").read_text(), "deep\n")
        subprocess.run(re.search("then run: (.*)", done.stderr)[1], shell=True, check=True,
                       env=self.env)
        self.assertEqual({str(name): value[0] for name,
                          value in contents(self.repository / "sub").items()},
                         {"file": b"deep\nmore\n"})

    def test_a_terminal_is_asked_and_a_plain_folder_will_do(self):
        plain = self.folder / "plain"
        plain.mkdir()
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        process = self.start("test -t 0 && echo new >made", "-it", "--workspace", plain,
                             stdin=theirs, stdout=theirs, stderr=theirs)
        os.close(theirs)
        shown = b""
        while b"[y/N]" not in shown:
            shown += os.read(ours, 4096)
        self.assertEqual(list(plain.iterdir()), [])
        os.write(ours, b"y\n")
        self.assertEqual(process.wait(PATIENCE), 0)
        self.assertEqual((plain / "made").read_text(), "new\n")
