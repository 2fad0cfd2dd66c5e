"""ACPI tables of the tests' own. Section numbers are those of the ACPI 6.5 specification."""

import struct

SYSTEM_MEMORY = 0


def table(signature, body, revision=2):
    """Section 5.2.6."""
    data = bytearray(struct.pack("<4sIBB6s8sI4sI", signature.encode(), 36 + len(body), revision, 0,
                                 b"CCTEST", b"CCTEST  ", 1, b"TEST", 1) + body)
    data[9] = -sum(data) % 256
    return bytes(data)


def announcing_table(signature, port):
    """A table whose code writes its signature to an I/O port as it is loaded (section 20.2)."""
    region, field = f"R{signature[0]}__".encode(), f"F{signature[0]}__".encode()
    # OperationRegion (region, SystemIO, port, 1)
    aml = b"\x5b\x80" + region + b"\x01\x0b" + struct.pack("<H", port) + b"\x01"
    # Field (region, ByteAcc, NoLock, Preserve) { field, 8 }
    aml += b"\x5b\x81\x0b" + region + b"\x01" + field + b"\x08"
    for letter in signature.encode() + b" ":
        aml += b"\x70\x0a" + bytes([letter]) + field  # Store (letter, field)
    # Device (\_SB.PCI0) { Name (_HID, EisaId ("PNP0A03")) }, for the guest to find its channel.
    pci_root = b"\x5b\x82\x15\\._SB_PCI0\x08_HID\x0c\x41\xd0\x0a\x03"
    return table(signature, aml + (pci_root if signature == "DSDT" else b""))


def fadt(dsdt_address, reset_address, reset_value):
    """Section 5.2.9: q35's registers, but with the reset register in memory."""
    data = bytearray(244)
    struct.pack_into("<H", data, 46, 9)  # SCI_INT
    struct.pack_into("<I", data, 56, 0x600)  # PM1a_EVT_BLK
    struct.pack_into("<I", data, 64, 0x604)  # PM1a_CNT_BLK
    struct.pack_into("<I", data, 76, 0x608)  # PM_TMR_BLK
    struct.pack_into("<4B", data, 88, 4, 2, 0, 4)  # Their lengths.
    struct.pack_into("<I", data, 112, 1 << 10)  # Flags: RESET_REG_SUP
    struct.pack_into("<4BQB", data, 116, SYSTEM_MEMORY, 8, 0, 0, reset_address, reset_value)
    struct.pack_into("<Q", data, 140, dsdt_address)  # X_DSDT
    return table("FACP", data[36:], revision=3)


def madt(mailbox_address):
    """Section 5.2.12: two processors, q35's I/O APIC and timer, and a wake-up mailbox."""
    body = struct.pack("<II", 0xfee00000, 1)
    for cpu in range(2):
        body += struct.pack("<4BI", 0, 8, cpu, cpu, 1)
    body += struct.pack("<4BII", 1, 12, 0, 0, 0xfec00000, 0)
    body += struct.pack("<4BIH", 2, 10, 0, 0, 2, 0)
    body += struct.pack("<BBHIQ", 0x10, 16, 0, 0, mailbox_address)
    return table("APIC", body)
