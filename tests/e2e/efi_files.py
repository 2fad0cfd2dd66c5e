"""Small EFI programs, for tests of what is measured and what firmware will start."""

import struct

PAGE = 4096
APPLICATION, DRIVER = 10, 11
MARK, MARK_PORT = b"!", 0xE9
OPTIONAL_HEADER, SECTION_TABLE = 0x58, 0x148


def program(subsystem=APPLICATION):
    """A PE32+ file of two pages, which writes MARK to MARK_PORT and returns."""
    code = b"\xb0" + MARK + bytes([0xE6, MARK_PORT]) + b"\x31\xc0\xc3"  # mov, out, xor, ret
    dos = b"MZ".ljust(0x3C, b"\0") + struct.pack("<I", 0x40)
    optional = struct.pack("<H2xI8xII8xII16xII4xH38xI128x", 0x20B, PAGE, PAGE, PAGE, PAGE, PAGE,
                           2 * PAGE, PAGE, subsystem, 16)
    coff = struct.pack("<4sHH12xHH", b"PE", 0x8664, 1, len(optional), 0x22)
    section = struct.pack("<8sIIII12xI", b".text", PAGE, PAGE, PAGE, PAGE, 0x60000020)
    return (dos + coff + optional + section).ljust(PAGE, b"\0") + code.ljust(PAGE, b"\0")


def option_rom():
    """The same program as a PCI device's driver."""
    driver = program(DRIVER)
    blocks = 1 + len(driver) // 512
    header = struct.pack("<HHIHH10xHH2x", 0xAA55, blocks, 0xEF1, DRIVER, 0x8664, 512, 0x1C)
    pci_data = struct.pack("<4sHH2xH4xH2xBB2x", b"PCIR", 0x1B36, 5, 24, blocks, 3, 0x80)
    return (header + pci_data).ljust(512, b"\0") + driver
