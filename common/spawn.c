#include "common/spawn.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>

bool cc_spawn_detached(char *const *argv, char *const *environment, const char *cwd,
                       const int standard[3], pid_t *pid, cc_error *err) {
    sigset_t none;
    sigset_t all;
    (void)sigemptyset(&none);
    (void)sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_t actions;
    (void)posix_spawnattr_init(&attributes);
    (void)posix_spawn_file_actions_init(&actions);
    const short flags = POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF;
    bool prepared = posix_spawnattr_setflags(&attributes, flags) == 0 &&
                    posix_spawnattr_setsigmask(&attributes, &none) == 0 &&
                    posix_spawnattr_setsigdefault(&attributes, &all) == 0 &&
                    posix_spawn_file_actions_adddup2(&actions, standard[0], 0) == 0 &&
                    posix_spawn_file_actions_adddup2(&actions, standard[1], 1) == 0 &&
                    posix_spawn_file_actions_adddup2(&actions, standard[2], 2) == 0 &&
                    posix_spawn_file_actions_addclosefrom_np(&actions, 3) == 0 &&
                    posix_spawn_file_actions_addchdir_np(&actions, cwd) == 0;
    int status =
        prepared ? posix_spawn(pid, argv[0], &actions, &attributes, argv, environment) : ENOMEM;
    (void)posix_spawn_file_actions_destroy(&actions);
    (void)posix_spawnattr_destroy(&attributes);
    errno = status;
    return status == 0 || CC_FAIL_ERRNO(err, "cannot start %s", argv[0]);
}
