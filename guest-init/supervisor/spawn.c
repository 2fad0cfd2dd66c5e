#include "guest-init/supervisor/spawn.h"

#include <fcntl.h>
#include <grp.h>
#include <pty.h>
#include <pwd.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "common/io.h"

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* The command's three standard descriptors, and the supervisor's ends of them. */
typedef struct {
    int theirs[3];
    int ours[3];
} wiring;

static void wiring_drop(wiring *self) {
    for (size_t i = 0; i < CC_COUNT(self->ours); i++) {
        cc_close(&self->theirs[i]);
        cc_close(&self->ours[i]);
    }
}

static bool wire_pipes(wiring *self) {
    for (int i = 0; i < 3; i++) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC) != 0) {
            return false;
        }
        self->theirs[i] = ends[i == STDIN_FILENO ? 0 : 1];
        self->ours[i] = ends[i == STDIN_FILENO ? 1 : 0];
    }
    return true;
}

static bool wire_terminal(wiring *self, const struct winsize *size) {
    if (openpty(&self->ours[0], &self->theirs[0], NULL, NULL, size) != 0) {
        return false;
    }
    self->ours[1] = dup(self->ours[0]);
    self->theirs[1] = dup(self->theirs[0]);
    self->theirs[2] = dup(self->theirs[0]);
    return self->ours[1] >= 0 && self->theirs[1] >= 0 && self->theirs[2] >= 0;
}

static _Noreturn void give_up(int status, const char *what, const char *name) {
    (void)dprintf(STDERR_FILENO, "cc-sandbox: %s %s: %m\n", what, name);
    _exit(status);
}

/* Not getpwnam(), which would load libraries from the image into a static program. */
static const struct passwd *find_user(const char *name) {
    FILE *file = fopen("/etc/passwd", "re");
    for (const struct passwd *user; file != NULL && (user = fgetpwent(file)) != NULL;) {
        if (strcmp(user->pw_name, name) == 0) {
            return user;
        }
    }
    (void)dprintf(STDERR_FILENO, "cc-sandbox: the image has no user %s\n", name);
    _exit(126);
}

static void become_user(const struct passwd *user) {
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        /* So that it may open /dev/stdout and the like. */
        if (fchown(fd, user->pw_uid, user->pw_gid) != 0) {
            give_up(126, "cannot give its input and output to", user->pw_name);
        }
    }
    if (setgroups(1, &user->pw_gid) != 0 || setgid(user->pw_gid) != 0 ||
        setuid(user->pw_uid) != 0) {
        give_up(126, "cannot become", user->pw_name);
    }
}

static void set_variable(const char *name, const char *value) {
    if (setenv(name, value, 1) != 0) {
        give_up(126, "cannot set", name);
    }
}

static void set_environment(const cc_command *command, const struct passwd *user) {
    set_variable("PATH", DEFAULT_PATH);
    set_variable("HOME", user->pw_dir);
    set_variable("USER", user->pw_name);
    set_variable("LOGNAME", user->pw_name);
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach (command->environment, name, value) {
        set_variable(name, json_string_value(value));
    }
}

static _Noreturn void run(const cc_command *command, const wiring *wires) {
    sigset_t none;
    (void)sigemptyset(&none);
    (void)sigprocmask(SIG_SETMASK, &none, NULL);
    (void)signal(SIGPIPE, SIG_DFL);
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        (void)dup2(wires->theirs[fd], fd);
    }
    if (close_range(STDERR_FILENO + 1, ~0U, 0) != 0 || setsid() < 0 ||
        (command->terminal && ioctl(STDIN_FILENO, TIOCSCTTY, 0) != 0)) {
        give_up(126, "cannot start", "a session");
    }
    const struct passwd *user = find_user(command->user);
    become_user(user);
    set_environment(command, user);
    const char *cwd = command->cwd != NULL ? command->cwd : user->pw_dir;
    if (chdir(cwd) != 0) {
        give_up(126, "cannot enter", cwd);
    }
    size_t count = json_array_size(command->argv);
    char **argv = calloc(count + 1, sizeof *argv);
    for (size_t i = 0; argv != NULL && i < count; i++) {
        argv[i] = strdupa(json_string_value(json_array_get(command->argv, i)));
    }
    const char *program = json_string_value(json_array_get(command->argv, 0));
    if (argv != NULL) {
        (void)execvp(program, argv);
    }
    give_up(errno == ENOENT ? 127 : 126, "cannot run", program);
}

bool cc_spawn(const cc_command *command, cc_child *out, cc_error *err) {
    CC_AUTO(wiring) wires = {{-1, -1, -1}, {-1, -1, -1}};
    if (!(command->terminal ? wire_terminal(&wires, &command->size) : wire_pipes(&wires))) {
        return CC_FAIL_ERRNO(err, "cannot connect the command's input and output");
    }
    for (size_t i = 0; i < CC_COUNT(wires.ours); i++) {
        if (wires.ours[i] >= 0 && !cc_io_set_nonblocking(wires.ours[i], err)) {
            return false;
        }
    }
    pid_t pid = fork();
    if (pid < 0) {
        return CC_FAIL_ERRNO(err, "cannot start a process");
    }
    if (pid == 0) {
        run(command, &wires);
    }
    *out = (cc_child){
        pid, CC_MOVE_FD(wires.ours[0]), {CC_MOVE_FD(wires.ours[1]), CC_MOVE_FD(wires.ours[2])}};
    return true;
}
