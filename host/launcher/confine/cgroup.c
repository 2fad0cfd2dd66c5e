#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "host/launcher/confine/layers.h"

#define MOUNT_POINT "/sys/fs/cgroup"
#define CPU_PERIOD_US 100000 /* The default of a new cgroup. */
#define TEXT_MAX 65536

/* A cgroup that holds a process cannot limit children, so the new one is a sibling of ours. */
static bool find_parent(cc_path *out, cc_error *err) {
    const char *setting = getenv("CC_CGROUP");
    if (setting != NULL && setting[0] != '\0') {
        return cc_path_format(out, err, "%s", setting);
    }
    CC_AUTO(cc_buffer) text = {0};
    if (!cc_file_read("/proc/self/cgroup", TEXT_MAX, &text, err)) {
        return false;
    }
    const char *line = cc_buffer_text(&text);
    if (strncmp(line, "0::/", 4) != 0) {
        return CC_FAIL(err, CC_ERR_UNAVAILABLE,
                       "this host uses cgroup v1; boot it with systemd.unified_cgroup_hierarchy=1");
    }
    const char *own = line + 3;
    return cc_path_format(out, err, MOUNT_POINT "%.*s", (int)(strrchr(own, '/') - own), own);
}

static bool set(const char *folder, const char *name, uint64_t value, const char *suffix,
                cc_error *err) {
    cc_path path;
    CC_AUTO(cc_buffer) text = {0};
    return cc_path_format(&path, err, "%s/%s", folder, name) &&
           cc_buffer_printf(&text, err, "%" PRIu64 "%s", value, suffix) &&
           cc_file_write_existing(path.text, cc_buffer_bytes(&text), err);
}

static bool set_limits(const char *folder, const cc_limits *limits, cc_error *err) {
    if (!set(folder, "memory.max", limits->memory_mib, "M", err) ||
        !set(folder, "pids.max", limits->tasks, "", err)) {
        return err->code == CC_ERR_NOT_FOUND
                   ? CC_FAIL(err, CC_ERR_UNAVAILABLE,
                             "the parent cgroup does not delegate memory and pids; name one that "
                             "does in CC_CGROUP")
                   : false;
    }
    /* A host may have no swap accounting, or not delegate the CPU. */
    return (set(folder, "memory.swap.max", 0, "", err) || err->code == CC_ERR_NOT_FOUND) &&
           (set(folder, "cpu.max", (uint64_t)limits->cpus * CPU_PERIOD_US, "", err) ||
            err->code == CC_ERR_NOT_FOUND);
}

bool cc_cgroup_make(cc_janitor *cgroup, const cc_limits *limits, int *procs, cc_error *err) {
    cc_path path;
    if (!find_parent(&path, err)) {
        return false;
    }
    if (access(path.text, W_OK) != 0) {
        return CC_FAIL(err, CC_ERR_UNAVAILABLE,
                       "no cgroup is delegated to this user; run under 'systemd-run --user "
                       "--scope', or name one in CC_CGROUP");
    }
    if (!cc_janitor_make_folder(cgroup, path.text, 0755, err) ||
        !set_limits(cgroup->folder.text, limits, err) ||
        !cc_path_format(&path, err, "%s/cgroup.procs", cgroup->folder.text)) {
        return false;
    }
    *procs = open(path.text, O_WRONLY | O_CLOEXEC);
    return *procs >= 0 || CC_FAIL_ERRNO(err, "cannot open %s", path.text);
}
