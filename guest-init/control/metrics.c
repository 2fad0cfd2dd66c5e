#include "guest-init/control/metrics.h"

#include <sys/statfs.h>

#include "common/clock.h"
#include "guest-init/cgroup.h"
#include "guest-init/scratch.h"

bool cc_metrics_read(json_t *out, cc_error *err) {
    struct {
        int64_t cpu, memory, files, shared, limit, tasks, kills;
    } of = {0};
    struct statfs disk;
    if (statfs(CC_SCRATCH, &disk) != 0) {
        return CC_FAIL_ERRNO(err, "cannot measure the scratch disk");
    }
    if (!cc_cgroup_number("cpu.stat", "usage_usec", &of.cpu, err) ||
        !cc_cgroup_number("memory.current", NULL, &of.memory, err) ||
        !cc_cgroup_number("memory.stat", "file", &of.files, err) ||
        !cc_cgroup_number("memory.stat", "shmem", &of.shared, err) ||
        !cc_cgroup_number("memory.max", NULL, &of.limit, err) ||
        !cc_cgroup_number("pids.current", NULL, &of.tasks, err) ||
        !cc_cgroup_number("memory.events", "oom_kill", &of.kills, err)) {
        return false;
    }
    /* The files were not read at one instant. */
    json_int_t cache = of.files > of.shared ? of.files - of.shared : 0;
    json_int_t used = of.memory > cache ? of.memory - cache : 0;
    json_int_t disk_used = (json_int_t)(disk.f_blocks - disk.f_bfree) * CC_DISK_BLOCK;
    CC_AUTO(json_t) *figures = NULL;
    return cc_json_pack(&figures, err, "{s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I}", "cpus",
                        (json_int_t)sysconf(_SC_NPROCESSORS_ONLN), "uptime_us",
                        (json_int_t)cc_monotonic_ns() / 1000, "cpu_us", (json_int_t)of.cpu,
                        "memory_used", used, "memory_cache", cache, "memory_total",
                        (json_int_t)of.limit, "disk_used", disk_used, "disk_total",
                        disk_used + (json_int_t)disk.f_bavail * CC_DISK_BLOCK, "tasks",
                        (json_int_t)of.tasks, "oom_kills", (json_int_t)of.kills) &&
           (json_object_update(out, figures) == 0 || CC_FAIL_MEMORY(err));
}
