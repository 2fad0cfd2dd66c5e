/* The frames of the control service as each end reads them, and the bundle of CRIU's images. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>

#include "common/file.h"
#include "guest-init/control/images.h"
#include "guest-init/control/orphans.h"
#include "host/broker/guest/transfer.h"
#include "tests/fuzz/fuzz.h"

static int stream_of(cc_bytes bytes) {
    int fd = memfd_create("stream", MFD_CLOEXEC);
    if (pwrite(fd, bytes.data, bytes.len, 0) != (ssize_t)bytes.len) {
        abort();
    }
    return fd;
}

static void as_the_broker(cc_bytes bytes) {
    cc_error err;
    cc_piece piece;
    CC_AUTO_CLOSE int stream = stream_of(bytes);
    CC_AUTO(cc_guest_save) save = {.stream = stream};
    while (cc_guest_save_next(&save, &piece, &err)) {
        if (piece.offset % CC_CONTROL_BLOCK != 0 || piece.offset + piece.len > CC_GUEST_PART_MAX) {
            abort();
        }
    }
}

static void as_the_guest(cc_bytes bytes) {
    cc_error err;
    CC_AUTO_CLOSE int stream = stream_of(bytes);
    CC_AUTO(cc_parts) parts = {.stream = stream};
    cc_orphans orphans = {0};
    for (bool more = cc_parts_open(&parts, &err); more;) {
        more = cc_parts_receive(&parts, &err);
        cc_orphans_visit(&orphans, parts.offset / CC_DISK_BLOCK, parts.data);
    }
}

static void as_a_bundle(cc_bytes bytes) {
    cc_error err;
    char path[] = "/tmp/cc-fuzz-XXXXXX";
    if (mkdtemp(path) == NULL) {
        abort();
    }
    CC_AUTO_CLOSE int folder = open(path, O_PATH | O_CLOEXEC);
    (void)!cc_images_unpack(bytes, folder, &err);
    (void)!cc_folder_remove(path, &err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    as_the_broker((cc_bytes){data, size});
    as_the_guest((cc_bytes){data, size});
    as_a_bundle((cc_bytes){data, size});
    return 0;
}
