#include "host/image/tar.h"

#define BLOCK_SIZE 65536

const char *cc_tar_problem(cc_archive *archive) {
    const char *text = archive != NULL ? archive_error_string(archive) : NULL;
    return text != NULL ? text : "libarchive gives no reason";
}

bool cc_tar_writer_new(int fd, cc_archive **out, cc_error *err) {
    CC_AUTO(cc_archive) *writer = archive_write_new();
    if (writer == NULL || archive_write_set_format_pax_restricted(writer) != ARCHIVE_OK ||
        archive_write_set_options(writer, "hdrcharset=BINARY,xattrheader=SCHILY") != ARCHIVE_OK ||
        archive_write_set_bytes_per_block(writer, BLOCK_SIZE) != ARCHIVE_OK ||
        archive_write_set_bytes_in_last_block(writer, 1) != ARCHIVE_OK ||
        archive_write_open_fd(writer, fd) != ARCHIVE_OK) {
        return CC_FAIL(err, CC_ERR_SYSTEM, "cannot start an archive: %s", cc_tar_problem(writer));
    }
    *out = CC_MOVE(writer);
    return true;
}
