"""A real Nomad, with TLS and access control, that looks for nothing outside. Start it only in a
network namespace."""
import http.client
import json
import os
import ssl
import subprocess

from conda_tool import conda_tool
from link_client import BIN, PATIENCE, REPOSITORY, wait_until

DEPLOY = REPOSITORY / "host/deploy"
HTTP_PORT, RPC_PORT = 4646, 4647
SEARCHERS = "env_aws,env_azure,env_digitalocean,env_gce,consul,vault"


class Agent:
    def __init__(self, nomad, folder, role, settings, prefix=(), files=(), env={}):
        folder.mkdir(exist_ok=True)
        self.folder, self.process = folder, None
        (folder / "nomad.json").write_text(json.dumps({
            "data_dir": str(folder / "nomad"), "disable_update_check": True,
            "disable_anonymous_signature": True, "acl": {"enabled": True},
            "consul": {"auto_advertise": False, "server_auto_join": False,
                       "client_auto_join": False},
            "tls": {"http": True, "rpc": True, "verify_server_hostname": True,
                    "verify_https_client": True, "ca_file": nomad.ca,
                    **dict(zip(("cert_file", "key_file"), nomad.identity(role)))}, **settings}))
        self._command = [*prefix, nomad.program, "agent",
                         *(f"-config={file}" for file in (*files, folder / "nomad.json"))]
        self._env = {"PATH": f"{BIN}:{os.environ['PATH']}", "HOME": str(folder),
                     "CHECKPOINT_DISABLE": "1", **env}

    def start(self):
        with (self.folder / "nomad.log").open("ab") as log:
            self.process = subprocess.Popen(self._command, env=self._env, cwd=self.folder,
                                            stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def check(self):
        assert self.process.poll() is None, (self.folder / "nomad.log").read_text()[-3000:]

    def kill(self):
        if self.process is not None:
            self.process.kill()
            self.process.wait()


class Nomad:
    """The server, in the caller's namespace, which its clients reach at `address`."""

    def __init__(self, folder, address):
        self.program, self.folder, self.address = conda_tool("nomad", "nomad"), folder, address
        self.ca = str(folder / "nomad-agent-ca.pem")
        self.token = ""
        folder.mkdir()
        for words in "ca create", "cert create -server", "cert create -client", "cert create -cli":
            subprocess.run([self.program, "tls", *words.split()], cwd=folder, check=True,
                           capture_output=True, env={"CHECKPOINT_DISABLE": "1"})
        self._tls = ssl.create_default_context(cafile=self.ca)
        self._tls.load_cert_chain(*self.identity("cli"))
        self.server = Agent(self, folder, "server", {
            "name": "server", "bind_addr": address, "addresses": {"http": "127.0.0.1"},
            "advertise": {"http": "127.0.0.1"},
            "server": {"enabled": True, "bootstrap_expect": 1, "min_heartbeat_ttl": "3s",
                       "heartbeat_grace": "7s"}})

    def identity(self, role):
        return [str(self.folder / f"global-{role}-nomad{part}.pem") for part in ("", "-key")]

    def call(self, method, path, body=None):
        connection = http.client.HTTPSConnection("127.0.0.1", HTTP_PORT, context=self._tls,
                                                 timeout=PATIENCE)
        try:
            connection.request(method, f"/v1/{path}", body and json.dumps(body),
                               {"X-Nomad-Token": self.token})
            reply = connection.getresponse()
            data = reply.read()
        finally:
            connection.close()
        if reply.status != 200:
            raise ConnectionError(f"{method} {path}: {reply.status} {data}")
        return json.loads(data or "null")

    def _has_leader(self):
        self.server.check()
        try:
            return self.call("GET", "status/leader")
        except OSError:
            return False

    def admit_brokers(self):
        """Waits for the server, and returns a broker's settings, with the shipped policy."""
        wait_until(self._has_leader, "Nomad has a leader")
        self.token = self.call("POST", "acl/bootstrap")["SecretID"]
        self.call("POST", "acl/policy/broker",
                  {"Name": "broker", "Rules": (DEPLOY / "nomad-policy.hcl").read_text()})
        token = self.call("POST", "acl/token", {"Type": "client", "Policies": ["broker"]})
        (self.folder / "token").write_text(token["SecretID"] + "\n")
        return {"url": f"https://127.0.0.1:{HTTP_PORT}", "token_file": str(self.folder / "token"),
                "ca_file": self.ca,
                **dict(zip(("certificate_file", "key_file"), self.identity("cli")))}

    def client(self, folder, name, address, key_slots, prefix, env):
        """The shipped settings, for a simulated host with room for `key_slots` VMs."""
        settings = {
            "name": name, "bind_addr": address,
            "client": {"servers": [f"{self.address}:{RPC_PORT}"], "network_interface": "uplink",
                       "meta": {"cc_tees": "sim"}, "cpu_total_compute": 16000,
                       "memory_total_mb": 16384, "min_dynamic_port": 20000,
                       "max_dynamic_port": 20000 + key_slots - 1,
                       "options": {"fingerprint.denylist": SEARCHERS,
                                   "driver.allowlist": "raw_exec"}}}
        return Agent(self, folder, "client", settings, prefix, [DEPLOY / "nomad-host.hcl"], env)
