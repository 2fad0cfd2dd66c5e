#include "host/launcher/bridge.h"

#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/handoff.h"
#include "common/io.h"
#include "host/launcher/relay.h"

#define LEASE_TIMEOUT_MS 60000
#define EXIT_GRACE_MS 10000

static bool start(char *const *argv, int *link, pid_t *pid, cc_error *err) {
    CC_AUTO_CLOSE int far_end = -1;
    if (!cc_socket_pair(SOCK_STREAM, link, &far_end, err)) {
        return false;
    }
    posix_spawn_file_actions_t actions;
    (void)posix_spawn_file_actions_init(&actions);
    errno = posix_spawn_file_actions_adddup2(&actions, far_end, STDIN_FILENO) == 0 &&
                    posix_spawn_file_actions_adddup2(&actions, far_end, STDOUT_FILENO) == 0
                ? posix_spawn(pid, argv[0], &actions, NULL, argv, environ)
                : ENOMEM;
    bool started = errno == 0 || CC_FAIL_ERRNO(err, "cannot start %s", argv[0]);
    (void)posix_spawn_file_actions_destroy(&actions);
    return started;
}

static void await_exit(pid_t pid) {
    cc_error ignored;
    CC_AUTO_CLOSE int exited = pidfd_open(pid, 0);
    if (!cc_io_wait(exited, POLLIN, cc_deadline_in(EXIT_GRACE_MS), &ignored)) {
        (void)kill(getpgrp() == getpid() ? 0 : pid, SIGKILL);
    }
    (void)waitpid(pid, NULL, 0);
}

bool cc_bridge_serve(int link_in, int link_out, char *const *argv, cc_error *err) {
    cc_lease lease = {0};
    CC_AUTO_CLOSE int far_link = -1;
    CC_AUTO_CLOSE int signals = -1;
    pid_t pid = 0;
    (void)signal(SIGCHLD, SIG_DFL);
    if (!cc_link_read_lease(link_in, cc_deadline_in(LEASE_TIMEOUT_MS), &lease, err) ||
        !start(argv, &far_link, &pid, err)) {
        return false;
    }
    (void)signal(SIGPIPE, SIG_IGN);
    cc_machine far_host = {.channel = far_link, .uart = -1, .watch = -1};
    cc_uart no_uart = {.fd = -1};
    cc_relay_end end = CC_RELAY_LINK_CLOSED;
    bool relayed = cc_relay_catch_signals(&signals, err) &&
                   cc_relay_run(link_in, link_out, &lease, &far_host, &no_uart, signals, &end, err);
    (void)shutdown(far_link, SHUT_RDWR);
    await_exit(pid);
    return relayed;
}
