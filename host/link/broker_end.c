#include <fcntl.h>

#include "common/frame.h"
#include "common/io.h"
#include "host/link/messages.h"

typedef struct {
    int fd;
    const cc_vm *vm;
    const char *const *paths;
    cc_deadline deadline;
    bool sent[CC_VM_FILE_COUNT];
    cc_buffer storage;
} exchange;

static void exchange_drop(exchange *link) {
    cc_buffer_drop(&link->storage);
}

static bool fail_foreign(cc_error *err) {
    return CC_FAIL(err, CC_ERR_MALFORMED,
                   "the launcher's answer is not in the link protocol; check that the command runs "
                   "cc-launch, and that no login script writes to standard output");
}

/* Puts a failed read or write into words. */
static bool fail_transport(cc_error *err) {
    switch (err->code) {
    case CC_ERR_LIMIT:
        return fail_foreign(err);
    case CC_ERR_TIMEOUT:
        return CC_FAIL(err, CC_ERR_TIMEOUT, "the launcher did not start the VM in time");
    case CC_ERR_UNAVAILABLE:
        return CC_FAIL(err, CC_ERR_UNAVAILABLE, "the launcher ended before it started the VM");
    default:
        return CC_FAIL_CONTEXT(err, "the link to the launcher");
    }
}

/* A launcher that stops reading has usually said why. */
static bool fail_write(exchange *link, cc_error *err) {
    cc_frame frame;
    if (err->code == CC_ERR_UNAVAILABLE &&
        cc_frame_read(link->fd, CC_LINK_FRAME_MAX, link->deadline, &link->storage, &frame, err)) {
        if (frame.type != CC_LINK_ERROR) {
            return fail_foreign(err);
        }
        cc_link_decode_error(frame.payload, err);
        return false;
    }
    return fail_transport(err);
}

static bool send_file(exchange *link, cc_vm_role role, cc_error *err) {
    const char *path = link->paths[role];
    CC_AUTO_CLOSE int file = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (file < 0) {
        return CC_FAIL_ERRNO(err, "cannot read %s", path);
    }
    CC_AUTO_FREE uint8_t *piece = malloc(CC_LINK_FRAME_MAX);
    if (piece == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    for (uint64_t left = link->vm->files[role].size; left > 0;) {
        size_t len = left < CC_LINK_FRAME_MAX ? (size_t)left : CC_LINK_FRAME_MAX;
        if (!cc_io_read_exact(file, piece, len, CC_NEVER, err)) {
            return CC_FAIL(err, CC_ERR_CONFLICT, "%s is unreadable, or shorter than described",
                           path);
        }
        if (!cc_frame_write(link->fd, CC_LINK_DATA, (cc_bytes){piece, len}, link->deadline, err)) {
            return fail_write(link, err);
        }
        left -= len;
    }
    return true;
}

/* The launcher chooses among this VM's files and no others, and cannot make the sending endless. */
static bool answer_need(exchange *link, cc_bytes digest, cc_error *err) {
    for (cc_vm_role role = 0; role < CC_VM_FILE_COUNT; role++) {
        const cc_vm_file *file = &link->vm->files[role];
        if (file->size > 0 && link->paths[role] != NULL && !link->sent[role] &&
            cc_bytes_equal(digest, CC_BYTES_OF(file->sha256))) {
            link->sent[role] = true;
            return send_file(link, role, err);
        }
    }
    return CC_FAIL(err, CC_ERR_UNTRUSTED,
                   "the launcher asked for a file that is not this VM's, or for one twice");
}

bool cc_link_launch(int fd, const cc_vm *vm, const char *const paths[CC_VM_FILE_COUNT],
                    cc_deadline deadline, cc_link_started *out, cc_error *err) {
    CC_AUTO(exchange) link = {.fd = fd, .vm = vm, .paths = paths, .deadline = deadline};
    CC_AUTO(json_t) *launch = NULL;
    if (!cc_link_encode_launch(vm, &launch, err)) {
        return false;
    }
    if (!cc_frame_write_json(fd, CC_LINK_LAUNCH, launch, deadline, err)) {
        return fail_write(&link, err);
    }
    cc_frame frame;
    do {
        if (!cc_frame_read(fd, CC_LINK_FRAME_MAX, deadline, &link.storage, &frame, err)) {
            return fail_transport(err);
        }
    } while (frame.type == CC_LINK_NEED && answer_need(&link, frame.payload, err));

    switch (frame.type) {
    case CC_LINK_STARTED:
        return cc_link_decode_started(frame.payload, vm->tee, out, err);
    case CC_LINK_ERROR:
        cc_link_decode_error(frame.payload, err);
        return false;
    case CC_LINK_NEED:
        return false;
    default:
        return fail_foreign(err);
    }
}
