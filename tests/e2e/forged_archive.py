"""Archives such as a hostile workload's tar might write."""
import io
import tarfile


def forged_archive(*members):
    """Each is (name, tarfile type, contents or link target)."""
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w", format=tarfile.GNU_FORMAT) as tar:
        for name, kind, value in members:
            info = tarfile.TarInfo(name)
            info.type, info.mode = kind, 0o4755
            if kind == tarfile.REGTYPE:
                info.size = len(value)
            else:
                info.linkname = value
            tar.addfile(info, io.BytesIO(value.encode()))
    return data.getvalue()
