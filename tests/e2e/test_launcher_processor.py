"""The simulated security processor, over its serial line, judged by cc-verify."""
import struct
import unittest

from link_client import LauncherTest, Refused, guest_files

INFO, SNP_REPORT, TD_REPORT, TD_QUOTE = range(4)
OK, BUSY, FAILED = range(3)
DATA = bytes(range(64))


class Processor(LauncherTest):
    def setUp(self):
        super().setUp()
        self.use_fake_qemu()

    def connect(self, tee="sim", **options):
        self.launcher = self.launch(tee=tee, **options)
        self.launcher.socket.sendall(b"uart\n")

    def request(self, op, payload=b""):
        self.launcher.socket.sendall(struct.pack("<II", op, len(payload)) + payload)
        status, size = struct.unpack("<II", self.launcher.read(8))
        return status, self.launcher.read(size)

    def evidence(self, tee, vmpl=0):
        if tee == "sim":
            return self.request(SNP_REPORT, DATA + struct.pack("<I", vmpl))
        return self.request(TD_QUOTE, DATA)

    def verdict(self, tee, **options):
        self.connect(tee, **options)
        status, evidence = self.evidence(tee)
        self.assertEqual(status, OK)
        return self.verify(self.launcher, evidence, "--report-data", DATA.hex(),
                           "--host-data", "5a" * (32 if tee == "sim" else 48))

    def test_a_healthy_guest_is_accepted_as_simulated(self):
        for tee in ("sim", "sim-tdx"):
            verdict = self.verdict(tee)
            self.assertEqual((verdict["verdict"], verdict["simulated"]), ("accept", True), verdict)

    def test_each_fault_is_in_the_evidence(self):
        for tee, options, word in (
                ("sim", {"debug": True}, "debug"),
                ("sim", {"simulation": {"vmpl": 2}}, "vmpl"),
                ("sim", {"simulation": {"revoked": True}}, "revoked"),
                ("sim-tdx", {"debug": True}, "debug"),
                ("sim-tdx", {"simulation": {"old_tcb": True}}, "outofdate"),
                ("sim-tdx", {"simulation": {"revoked": True}}, "revoked")):
            with self.subTest(tee=tee, **options):
                verdict = self.verdict(tee, **options)
                self.assertEqual(verdict["verdict"], "reject")
                self.assertIn(word, verdict["message"].lower())

    def test_an_old_snp_tcb_is_below_the_published_floors(self):
        self.assertNotIn("TCB", str(self.verdict("sim")["warnings"]))
        self.assertIn("TCB", str(self.verdict("sim", simulation={"old_tcb": True})["warnings"]))

    def test_the_measurement_follows_what_is_booted(self):
        def registers(tee, **options):
            self.connect(tee, **options)
            if tee == "sim":
                return self.evidence(tee)[1][0x90:0xC0]
            report = self.request(TD_REPORT, DATA)[1]
            return report[528:576] + report[720:912]

        for tee in ("sim", "sim-tdx"):
            seen = [registers(tee), registers(tee, cmdline="quiet"), registers(tee, cpus=2),
                    registers(tee, files=guest_files(tee, b"not booteD"))]
            self.assertEqual(len(set(seen)), len(seen))
            self.assertEqual(registers(tee), seen[0])

    def test_a_td_report_carries_the_data_and_mrconfigid(self):
        self.connect("sim-tdx")
        status, report = self.request(TD_REPORT, DATA)
        self.assertEqual((status, len(report)), (OK, 1024))
        self.assertEqual((report[128:192], report[576:624]), (DATA, b"\x5a" * 48))

    def test_info_names_the_tee_and_the_interfaces(self):
        for tee, interfaces, expected in (("sim", "both", (1, 3)), ("sim", "ioctl", (1, 1)),
                                          ("sim-tdx", "configfs", (2, 2)), ("sim", "none", (1, 0))):
            self.connect(tee, simulation={"interfaces": interfaces})
            self.assertEqual(self.request(INFO), (OK, struct.pack("<II", *expected)))

    def test_the_first_requests_are_throttled(self):
        for tee in ("sim", "sim-tdx"):
            self.connect(tee, simulation={"throttle": 2})
            self.assertEqual(self.request(INFO)[0], OK)
            self.assertEqual([self.evidence(tee)[0] for _ in range(4)], [BUSY, BUSY, OK, OK])

    def test_a_large_certificate_table_still_verifies(self):
        self.connect(simulation={"large_certificates": True})
        evidence = self.evidence("sim")[1]
        self.assertEqual(len(evidence), 1184 + 16384)
        self.assertEqual(self.verify(self.launcher, evidence)["verdict"], "accept")

    def test_bad_requests_fail_and_the_line_goes_on(self):
        self.connect()
        for op, payload in ((9, DATA), (INFO, b"x"), (SNP_REPORT, DATA), (TD_QUOTE, DATA),
                            (TD_REPORT, DATA), (SNP_REPORT, DATA + struct.pack("<I", 4))):
            self.assertEqual(self.request(op, payload), (FAILED, b""))
        self.assertEqual(self.evidence("sim")[0], OK)

    def test_an_oversized_request_ends_the_line(self):
        self.connect()
        self.launcher.socket.sendall(struct.pack("<II", INFO, 0xFFFFFFFF))
        self.assertEqual(self.launcher.wait(), (0, ""), "the fake QEMU ends with the line")

    def test_firmware_that_cannot_be_measured_is_refused(self):
        with self.assertRaisesRegex(Refused, "simulated security processor: .*firmware"):
            self.launch({**guest_files(), "firmware": bytes(4096)})


if __name__ == "__main__":
    unittest.main()
