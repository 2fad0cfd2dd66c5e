/* Starts a program with every protection that this host and user allow. */
#ifndef CC_HOST_LAUNCHER_CONFINE_CONFINE_H
#define CC_HOST_LAUNCHER_CONFINE_CONFINE_H

#include "host/launcher/janitor.h"
#include "host/link/link.h"

#define CC_REACH_MAX 24
#define CC_CONFINE_FDS_MAX 12

typedef enum {
    CC_REACH_CODE,    /* A file or tree to read and execute. */
    CC_REACH_DEVICE,  /* To read, write and control. */
    CC_REACH_SOCKETS, /* A folder of Unix sockets. Without one, no socket can be made at all. */
} cc_reach_kind;

/* An absolute path that the program may use, if it exists. */
typedef struct {
    const char *path;
    cc_reach_kind kind;
} cc_reach;

typedef struct {
    uint64_t memory_mib;
    unsigned tasks;
    unsigned cpus;
} cc_limits;

typedef struct {
    char *const *argv; /* argv[0] is the program's absolute path. The environment is empty. */
    /* fds[n] becomes descriptor n, unless it is -1. No other is inherited. The program may open
     * those that are regular files again, in the same mode, as /proc/self/fd/n. */
    int fds[CC_CONFINE_FDS_MAX];
    cc_reach reach[CC_REACH_MAX];
    size_t reach_count;
    cc_limits limits;
} cc_confinement;

/* `CC_AUTO(cc_confined) process = {0};` is none. */
typedef struct {
    pid_t pid;
    cc_janitor cgroup;
    cc_protection_state protections[CC_PROTECTION_COUNT];
} cc_confined;

/* The caller must have one thread. The program is killed when the caller ends. A protection that
 * the host does not offer is reported in `process`, but sockets in reach need namespaces. After a
 * failure, drop `process`. */
CC_MUST_USE bool cc_confined_start(cc_confined *process, const cc_confinement *confinement,
                                   cc_error *err);

/* Waits for the program to end, kills it at the deadline, and returns its wait status. */
int cc_confined_wait(cc_confined *process, cc_deadline deadline);

/* Kills the program, and returns when it and its cgroup are gone. */
void cc_confined_drop(cc_confined *process);

#endif
