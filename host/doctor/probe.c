#include "host/doctor/probe.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "common/io.h"

#define QEMU_NAME "qemu-system-x86_64"
#define READ_MAX ((size_t)16384) /* Enough for the first processor of /proc/cpuinfo. */

static bool resolve_program(const char *path, cc_path *out) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0 &&
           realpath(path, out->text) != NULL;
}

bool cc_probe_qemu(const char *root, cc_path *out, cc_error *err) {
    bool recorded = root[0] != '\0';
    const char *chosen = recorded ? NULL : getenv("CC_QEMU");
    if (chosen != NULL && chosen[0] != '\0') {
        return resolve_program(chosen, out) ||
               CC_FAIL(err, CC_ERR_NOT_FOUND,
                       "CC_QEMU is %s, which is not a program; name a " QEMU_NAME " or unset it",
                       chosen);
    }
    const char *search = recorded ? NULL : getenv("PATH");
    for (const char *rest = search != NULL ? search : "/usr/bin"; *rest != '\0';) {
        size_t len = strcspn(rest, ":");
        cc_path candidate;
        if (rest[0] == '/' &&
            cc_path_format(&candidate, err, "%s%.*s/" QEMU_NAME, root, (int)len, rest) &&
            resolve_program(candidate.text, out)) {
            return true;
        }
        rest += len + (rest[len] == ':');
    }
    return CC_FAIL(err, CC_ERR_NOT_FOUND,
                   "QEMU is missing: there is no " QEMU_NAME " in PATH; install it (on Debian: "
                   "apt-get install qemu-system-x86), or name it in CC_QEMU");
}

bool cc_probe_usable(const char *root, const char *path) {
    cc_path full;
    cc_error ignored;
    return cc_path_format(&full, &ignored, "%s%s", root, path) &&
           access(full.text, R_OK | W_OK) == 0;
}

bool cc_probe_read(const char *root, const char *path, cc_buffer *out) {
    cc_path full;
    cc_error err;
    cc_buffer_drop(out);
    if (!cc_path_format(&full, &err, "%s%s", root, path)) {
        return false;
    }
    CC_AUTO_CLOSE int fd = open(full.text, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    return fd >= 0 &&
           (cc_io_read_all(fd, READ_MAX, CC_NEVER, out, &err) || err.code == CC_ERR_LIMIT);
}

/* The files hold lines of "NAME NUMBER" (Linux, admin-guide/cgroup-v2.rst, "Misc"). */
static bool read_counter(const char *root, const char *path, const char *name, uint64_t *out) {
    CC_AUTO(cc_buffer) text = {0};
    if (!cc_probe_read(root, path, &text)) {
        return false;
    }
    size_t len = strlen(name);
    for (const char *line = cc_buffer_text(&text); *line != '\0';) {
        if (strncmp(line, name, len) == 0 && line[len] == ' ') {
            *out = strtoull(line + len, NULL, 10);
            return true;
        }
        line += strcspn(line, "\n");
        line += *line == '\n';
    }
    return false;
}

bool cc_probe_key_slots(const char *root, cc_tee tee, cc_key_slots *out) {
    const char *name = cc_tee_is_tdx(tee) ? "tdx" : "sev_es"; /* SNP shares SEV-ES's ASIDs. */
    return read_counter(root, "/sys/fs/cgroup/misc.capacity", name, &out->capacity) &&
           read_counter(root, "/sys/fs/cgroup/misc.current", name, &out->used);
}

const char *cc_key_slots_fix(cc_tee tee) {
    return cc_tee_is_tdx(tee)
               ? "stop a confidential VM, or raise 'TME-MT/TDX key split' in the BIOS"
               : "stop a confidential VM, or raise 'SEV-ES ASID Space Limit' in the BIOS";
}

bool cc_probe_accel_setting(cc_accel *out, cc_error *err) {
    const char *name = getenv("CC_ACCEL");
    return cc_accel_parse(name != NULL && name[0] != '\0' ? name : "auto", out, err) ||
           CC_FAIL_CONTEXT(err, "CC_ACCEL");
}
