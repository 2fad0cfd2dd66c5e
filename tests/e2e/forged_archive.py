"""Archives such as a hostile workload's tar might write."""
import io
import tarfile


def forged_archive(*members):
    """Each is (name, tarfile type, contents or link target), and perhaps extended headers."""
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w", format=tarfile.PAX_FORMAT) as tar:
        for name, kind, value, *extended in members:
            info = tarfile.TarInfo(name)
            info.type, info.mode = kind, 0o4755
            info.pax_headers = dict(*extended)
            if kind == tarfile.REGTYPE:
                info.size = len(value)
            else:
                info.linkname = value
            tar.addfile(info, io.BytesIO(value.encode()))
    return data.getvalue()
