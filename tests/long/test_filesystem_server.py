"""The official MCP client, through the gateway, to the official filesystem server in a sandbox."""
import re
import shutil
import subprocess
import sys
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from gateway_case import GatewayCase  # noqa: E402
from npm_packages import place_script  # noqa: E402

START = ("mkdir -p /data/open && echo secret >/data/closed.txt && mkfifo /data/open/fifo && "
         "exec node /node_modules/@modelcontextprotocol/server-filesystem/dist/index.js /data")


class FilesystemServer(GatewayCase):
    policy = {"tools": {"allow": [
        {"tool": f"fs/{tool}", "arguments": {"path": {"under": ["/data/open"]}}}
        for tool in ("list_directory", "read_text_file", "write_file")]}}

    def import_image(self, folder):
        """This machine's Node.js with its libraries, busybox, and the packages."""
        root = folder / "root"
        node, busybox = shutil.which("node"), shutil.which("busybox")
        if not busybox:
            self.skipTest("busybox is not installed")
        libraries = subprocess.run(["ldd", node], capture_output=True, text=True).stdout
        files = {"bin/node": node, "bin/busybox": busybox,
                 **{path[1:]: path for path in re.findall(r"(/\S+) \(0x", libraries)}}
        for name, source in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, root / name)
        for applet in "sh", "mkdir", "mkfifo":
            (root / "bin" / applet).symlink_to("busybox")
        if Path("/usr/share/nodejs").is_dir():  # Debian's build loads parts of itself from there.
            shutil.copytree("/usr/share/nodejs", root / "usr/share/nodejs", symlinks=True)
        shutil.copytree(folder / "node_modules", root / "node_modules", symlinks=True,
                        ignore=shutil.ignore_patterns("*.map", "*.ts", "*.cts", "e2b", "*eslint*"))
        self.home.cli("image", "import", "--user", "0", root, "filesystem")

    def test_files_are_read_and_written_below_the_root(self):
        folder = self.home.path.parent
        script = place_script("gateway.test.mjs", folder)
        self.import_image(folder)
        listed = self.home.cli("tool", "add", "fs", "--image", "filesystem", "--",
                               "sh", "-c", START)
        self.assertNotIn("unusable", listed)
        self.run_cases(script, "filesystem")


if __name__ == "__main__":
    unittest.main()
