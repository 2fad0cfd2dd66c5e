#include "host/image/unpack/spool.h"

#include <sys/param.h>

#include "common/io.h"

bool cc_spool_append(cc_spool *spool, cc_bytes bytes, cc_error *err) {
    off_t start = (off_t)spool->size;
    spool->size += bytes.len;
    if (cc_bytes_all_zero(bytes)) {
        return ftruncate(spool->fd, (off_t)spool->size) == 0 ||
               CC_FAIL_ERRNO(err, "cannot lengthen the scratch file");
    }
    if (lseek(spool->fd, start, SEEK_SET) < 0) {
        return CC_FAIL_ERRNO(err, "cannot seek in the scratch file");
    }
    return cc_io_write_all(spool->fd, bytes, CC_NEVER, err) ||
           CC_FAIL_CONTEXT(err, "the scratch file");
}

bool cc_spool_read(const cc_spool *spool, cc_extent *rest, uint8_t room[CC_SPOOL_PIECE],
                   cc_bytes *piece, cc_error *err) {
    size_t len = MIN(rest->size, CC_SPOOL_PIECE);
    if (len > 0 && pread(spool->fd, room, len, (off_t)rest->offset) != (ssize_t)len) {
        return CC_FAIL_ERRNO(err, "cannot read the scratch file");
    }
    *rest = (cc_extent){rest->offset + len, rest->size - len};
    *piece = (cc_bytes){room, len};
    return true;
}
