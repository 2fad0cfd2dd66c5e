#include "guest-init/control/terminal.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "common/clock.h"
#include "common/file.h"

#define STOP_TIMEOUT_MS 5000
#define MAPS_MAX ((size_t)16 << 20)
#define SYSCALL_INSTRUCTION "\x0f\x05"
#define SYSCALL_STOP (SIGTRAP | 0x80)
#define PATH_WORDS 2

typedef struct {
    pid_t pid;
    struct user_regs_struct registers; /* As it was stopped. */
    uint64_t instruction;              /* Where it has a SYSCALL. */
} tracee;

int cc_descriptor_of(pid_t pid, int fd) {
    CC_AUTO_CLOSE int process = (int)syscall(SYS_pidfd_open, pid, 0);
    return (int)syscall(SYS_pidfd_getfd, process, fd, 0);
}

/* The vDSO has one, at the same place as ours. */
static bool find_instruction(tracee *self, cc_error *err) {
    cc_path path;
    CC_AUTO(cc_buffer) maps = {0};
    if (!cc_path_format(&path, err, "/proc/%d/maps", self->pid) ||
        !cc_buffer_printf(&maps, err, "\n") || !cc_file_read(path.text, MAPS_MAX, &maps, err)) {
        return false;
    }
    const char *text = cc_buffer_text(&maps);
    const char *name = strstr(text, " [vdso]\n");
    const char *ours = (const char *)getauxval(AT_SYSINFO_EHDR); /* NOLINT(*-no-int-to-ptr) */
    const char *found = memmem(ours, 2 * PAGE_SIZE, SYSCALL_INSTRUCTION, 2);
    if (name == NULL || found == NULL) {
        return CC_FAIL(err, CC_ERR_CONFLICT, "it has no vDSO");
    }
    const char *line = memrchr(text, '\n', (size_t)(name - text));
    self->instruction = strtoull(line + 1, NULL, 16) + (uint64_t)(found - ours);
    return true;
}

/* Waits for a stop at a system call, or else for the one that PTRACE_INTERRUPT asks for. */
static bool await_stop(pid_t pid, bool at_call) {
    for (cc_deadline end = cc_deadline_in(STOP_TIMEOUT_MS); cc_deadline_left_ms(end) > 0;) {
        int status = 0;
        pid_t changed = waitpid(pid, &status, __WALL | WNOHANG);
        if (changed == 0) {
            (void)usleep(200);
            continue;
        }
        if (changed < 0 || !WIFSTOPPED(status)) {
            return false;
        }
        bool is_event = status >> 16 == PTRACE_EVENT_STOP;
        if (at_call ? WSTOPSIG(status) == SYSCALL_STOP : is_event) {
            return true;
        }
        if (!at_call) {
            (void)ptrace(PTRACE_INTERRUPT, pid, 0, 0); /* Any stop uses the request up. */
        }
        (void)ptrace(at_call ? PTRACE_SYSCALL : PTRACE_CONT, pid, 0,
                     (long)(is_event ? 0 : WSTOPSIG(status)));
    }
    return false;
}

/* Returns what the call returned: a negative error number if it failed. */
static long call(const tracee *self, unsigned number, uint64_t a, uint64_t b, uint64_t c) {
    struct user_regs_struct registers = self->registers;
    registers.rip = self->instruction;
    registers.orig_rax = UINT64_MAX; /* So that the call it was stopped in is not restarted. */
    registers.rax = number;
    registers.rdi = a;
    registers.rsi = b;
    registers.rdx = c;
    bool made = ptrace(PTRACE_SETREGS, self->pid, 0, &registers) == 0;
    for (int stop = 0; stop < 2; stop++) {
        made = made && ptrace(PTRACE_SYSCALL, self->pid, 0, 0) == 0 && await_stop(self->pid, true);
    }
    return made && ptrace(PTRACE_GETREGS, self->pid, 0, &registers) == 0 ? (long)registers.rax
                                                                         : -ESRCH;
}

/* Exchanges `words` with the top of its stack. */
static void exchange(const tracee *self, long words[PATH_WORDS]) {
    for (size_t i = 0; i < PATH_WORDS; i++) {
        uint64_t address = self->registers.rsp + i * sizeof *words;
        long was = ptrace(PTRACE_PEEKDATA, self->pid, address, 0);
        (void)ptrace(PTRACE_POKEDATA, self->pid, address, words[i]);
        words[i] = was;
    }
}

static long replace(const tracee *self, unsigned fd) {
    CC_AUTO_CLOSE int copy = cc_descriptor_of(self->pid, (int)fd);
    struct stat status;
    if (fstat(copy, &status) != 0 || status.st_rdev != CC_TERMINAL_ALIAS) {
        return 0; /* It has closed it meanwhile. */
    }
    unsigned device = 0;
    long path[PATH_WORDS] = {0};
    bool hung_up = ioctl(copy, TIOCGDEV, &device) != 0;
    (void)snprintf((char *)path, sizeof path, hung_up ? "/dev/null" : "/dev/pts/%hu",
                   (unsigned short)minor(device));
    exchange(self, path);
    long opened =
        call(self, SYS_open, self->registers.rsp, (unsigned)fcntl(copy, F_GETFL) | O_NOCTTY, 0);
    exchange(self, path);
    if (opened < 0) {
        return opened;
    }
    bool closes_at_exec = call(self, SYS_fcntl, fd, F_GETFD, 0) == FD_CLOEXEC;
    long result = call(self, SYS_dup3, (uint64_t)opened, fd, closes_at_exec ? O_CLOEXEC : 0);
    (void)call(self, SYS_close, (uint64_t)opened, 0, 0);
    return result;
}

static bool reopen_stopped(tracee *self, int fd, cc_error *err) {
    pid_t pid = self->pid;
    uint64_t blocked = 0;
    if (!find_instruction(self, err)) {
        return false;
    }
    if (ptrace(PTRACE_GETREGS, pid, 0, &self->registers) != 0 ||
        ptrace(PTRACE_GETSIGMASK, pid, sizeof blocked, &blocked) != 0 ||
        ptrace(PTRACE_SETSIGMASK, pid, sizeof blocked, &(uint64_t){UINT64_MAX}) != 0) {
        return CC_FAIL_ERRNO(err, "cannot hold it");
    }
    long result = replace(self, (unsigned)fd);
    /* From this kind of stop, the kernel restarts the call that it was in. */
    if (ptrace(PTRACE_INTERRUPT, pid, 0, 0) == 0 && ptrace(PTRACE_CONT, pid, 0, 0) == 0) {
        (void)await_stop(pid, false);
    }
    (void)ptrace(PTRACE_SETREGS, pid, 0, &self->registers);
    (void)ptrace(PTRACE_SETSIGMASK, pid, sizeof blocked, &blocked);
    errno = (int)-result;
    return result >= 0 || CC_FAIL_ERRNO(err, "it cannot open its terminal");
}

bool cc_terminal_reopen(pid_t pid, int fd, cc_error *err) {
    if (ptrace(PTRACE_SEIZE, pid, 0, PTRACE_O_TRACESYSGOOD) != 0) {
        return errno == ESRCH || CC_FAIL_ERRNO(err, "cannot trace it");
    }
    tracee self = {.pid = pid};
    bool reopened = ptrace(PTRACE_INTERRUPT, pid, 0, 0) == 0 && await_stop(pid, false)
                        ? reopen_stopped(&self, fd, err)
                        : CC_FAIL(err, CC_ERR_CONFLICT, "it did not stop");
    (void)ptrace(PTRACE_DETACH, pid, 0, 0);
    return reopened;
}
