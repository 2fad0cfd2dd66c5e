/* Facts about the host that both the doctor and the launcher need. `root` is put before every
 * path: "" for this host, or a recorded tree. */
#ifndef CC_HOST_DOCTOR_PROBE_H
#define CC_HOST_DOCTOR_PROBE_H

#include "common/file.h"
#include "host/link/vm.h"

#define CC_KVM_DEVICE "/dev/kvm"
#define CC_SEV_DEVICE "/dev/sev"
#define CC_QUOTE_FOLDER "/var/run/tdx-qgs"
#define CC_QUOTE_SOCKET CC_QUOTE_FOLDER "/qgs.socket"

/* $CC_QEMU, or qemu-system-x86_64 in $PATH, with links resolved. In a recorded tree, /usr/bin. */
CC_MUST_USE bool cc_probe_qemu(const char *root, cc_path *out, cc_error *err);

/* Whether this user may read and write the file. It is not opened. */
bool cc_probe_usable(const char *root, const char *path);

/* Replaces `out` with the start of a file of /proc or /sys. False if there is none. */
bool cc_probe_read(const char *root, const char *path, cc_buffer *out);

/* Each hardware guest takes one memory encryption key. */
typedef struct {
    uint64_t capacity;
    uint64_t used;
} cc_key_slots;

/* False if the kernel does not count them. */
bool cc_probe_key_slots(const char *root, cc_tee tee, cc_key_slots *out);

/* What the owner of a host without a free slot can do. */
const char *cc_key_slots_fix(cc_tee tee);

/* What $CC_ACCEL asks for; CC_ACCEL_AUTO when it is not set. */
CC_MUST_USE bool cc_probe_accel_setting(cc_accel *out, cc_error *err);

#endif
