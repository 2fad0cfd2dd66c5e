#include "guest-init/supervisor/spawn.h"

#include <fcntl.h>
#include <pty.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "common/io.h"
#include "guest-init/network/trust.h"
#include "guest-init/supervisor/account.h"
#include "guest-init/supervisor/call.h"

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define REFUSAL_FD 3
#define OOM_SCORE "1000"

static void keep_only(const int kept[CC_FORK_KEPT]) {
    /* The supervisor's own first four are /dev/null three times and its socket to cc-init. */
    for (int fd = CC_FORK_KEPT - 1; fd >= 0; fd--) {
        if (dup2(kept[fd] >= 0 ? kept[fd] : STDIN_FILENO, fd) < 0) {
            _exit(126);
        }
    }
    if (close_range(CC_FORK_KEPT, ~0U, 0) != 0) {
        _exit(126);
    }
}

bool cc_fork(const int kept[CC_FORK_KEPT], pid_t *pid, cc_error *err) {
    pid_t child = fork();
    if (child < 0) {
        return CC_FAIL(err, CC_ERR_LIMIT,
                       "the sandbox is out of processes or memory; end some of its commands");
    }
    if (child == 0) {
        sigset_t none;
        (void)sigemptyset(&none);
        (void)sigprocmask(SIG_SETMASK, &none, NULL);
        (void)signal(SIGPIPE, SIG_DFL);
        keep_only(kept);
        CC_AUTO_CLOSE int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
        (void)cc_io_try_write(score, cc_bytes_of_text(OOM_SCORE));
    }
    *pid = child;
    return true;
}

/* The command's three standard descriptors and REFUSAL_FD, and the supervisor's ends of them. */
typedef struct {
    int theirs[CC_FORK_KEPT];
    int ours[CC_FORK_KEPT];
} wiring;

static void wiring_drop(wiring *self) {
    for (size_t i = 0; i < CC_COUNT(self->ours); i++) {
        cc_close(&self->theirs[i]);
        cc_close(&self->ours[i]);
    }
}

static bool wire_pipes(wiring *self, int first) {
    for (int i = first; i < CC_FORK_KEPT; i++) {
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
    return self->ours[1] >= 0 && self->theirs[1] >= 0 && self->theirs[2] >= 0 &&
           wire_pipes(self, REFUSAL_FD);
}

static _Noreturn void refuse(const cc_error *cause, const char *reason) {
    /* In one write, which the supervisor reads whole. */
    const char *text = json_dumps(cc_call_error(cause, reason), JSON_COMPACT);
    (void)cc_io_try_write(REFUSAL_FD, cc_bytes_of_text(text == NULL ? "{}" : text));
    _exit(126);
}

static bool take_session(const cc_command *command, const cc_account *account, cc_error *err) {
    if (setsid() < 0 || (command->size != NULL && ioctl(STDIN_FILENO, TIOCSCTTY, 0) != 0)) {
        return CC_FAIL_ERRNO(err, "cannot start a session");
    }
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        /* So that it may open /dev/stdout and the like. */
        if (fchown(fd, account->uid, account->gid) != 0) {
            return CC_FAIL_ERRNO(err, "cannot give %s its input and output", account->name);
        }
    }
    return cc_account_become(account, err);
}

static bool set_variables(json_t *variables) {
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach (variables, name, value) {
        if (setenv(name, json_string_value(value), 1) != 0) {
            return false;
        }
    }
    return true;
}

static bool set_environment(const cc_command *command, const cc_account *account, cc_error *err) {
    char *defaults[] = {"PATH=" DEFAULT_PATH, CC_TRUST_ENVIRONMENT};
    for (size_t i = 0; i < CC_COUNT(defaults); i++) {
        if (putenv(defaults[i]) != 0) {
            return CC_FAIL_MEMORY(err);
        }
    }
    return (setenv("HOME", account->home.text, 1) == 0 && setenv("USER", account->name, 1) == 0 &&
            setenv("LOGNAME", account->name, 1) == 0 &&
            set_variables(json_object_get(json_object_get(command->request, "image"), "env")) &&
            set_variables(command->environment) &&
            set_variables(json_object_get(command->request, "env"))) ||
           CC_FAIL_ERRNO(err, "cannot set the environment");
}

static bool enter_folder(const json_t *request, const cc_account *account, cc_error *err) {
    const char *named = json_string_value(json_object_get(request, "cwd"));
    if (named == NULL || named[0] == '\0') {
        named = json_string_value(json_object_get(json_object_get(request, "image"), "cwd"));
    }
    if (named == NULL && chdir(account->home.text) == 0) {
        return true;
    }
    cc_path path; /* Accounts such as nobody have no home, and start in the root. */
    return cc_account_path(account, account->home.text, named == NULL ? "/" : named, &path, err) &&
           (chdir(path.text) == 0 ||
            CC_FAIL(err, CC_ERR_USAGE, "cannot enter the folder %s: %m", path.text));
}

static _Noreturn void run(const cc_command *command) {
    cc_error err;
    cc_account account;
    if (!cc_account_choose(command->request, &account, &err)) {
        refuse(&err, CC_REASON_NO_USER);
    }
    if (!take_session(command, &account, &err) || !set_environment(command, &account, &err) ||
        !enter_folder(command->request, &account, &err)) {
        refuse(&err, NULL);
    }
    (void)close(REFUSAL_FD);
    const json_t *words = json_object_get(command->request, "argv");
    size_t count = json_array_size(words);
    char **argv = calloc(count + 1, sizeof *argv);
    for (size_t i = 0; argv != NULL && i < count; i++) {
        argv[i] = strdupa(json_string_value(json_array_get(words, i)));
    }
    const char *program = json_string_value(json_array_get(words, 0));
    if (argv != NULL) {
        (void)execvp(program, argv);
    }
    int status = errno == ENOENT ? 127 : 126;
    (void)dprintf(STDERR_FILENO, "cc-sandbox: cannot run %s: %m\n", program);
    _exit(status);
}

bool cc_spawn(const cc_command *command, cc_child *out, cc_error *err) {
    CC_AUTO(wiring) wires = {{-1, -1, -1, -1}, {-1, -1, -1, -1}};
    if (!(command->size != NULL ? wire_terminal(&wires, command->size) : wire_pipes(&wires, 0))) {
        return CC_FAIL_ERRNO(err, "cannot connect the command's input and output");
    }
    for (size_t i = 0; i < CC_COUNT(wires.ours); i++) {
        if (wires.ours[i] >= 0 && !cc_io_set_nonblocking(wires.ours[i], err)) {
            return false;
        }
    }
    pid_t pid = 0;
    if (!cc_fork(wires.theirs, &pid, err)) {
        return false;
    }
    if (pid == 0) {
        run(command);
    }
    *out = (cc_child){pid,
                      CC_MOVE_FD(wires.ours[0]),
                      {CC_MOVE_FD(wires.ours[1]), CC_MOVE_FD(wires.ours[2])},
                      CC_MOVE_FD(wires.ours[REFUSAL_FD])};
    return true;
}
