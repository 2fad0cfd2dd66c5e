"""E2B's unmodified npm package against a real guest. The cases are in tests/sdk."""
from envd_case import EnvdCase
from sdk import prepare_sdk_tests, run_sdk_tests, sdk_env


class Sdk(EnvdCase):
    def test_commands_files_terminals_watches_and_ports(self):
        broker = self.broker
        script = prepare_sdk_tests(broker.folder)
        run_sdk_tests(script, sdk_env(broker.port, broker.port, broker.key))
