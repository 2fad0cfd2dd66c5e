/* The back end that runs QEMU itself, confined. */
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/handoff.h"
#include "common/pipe.h"
#include "host/doctor/probe.h"
#include "host/launcher/confine/confine.h"
#include "host/launcher/machine.h"
#include "host/launcher/qemu_command.h"
#include "host/launcher/qmp.h"
#include "host/launcher/scratch_file.h"

#define EXIT_TIMEOUT_MS 10000
#define MESSAGES_MAX 65536 /* What a pipe holds. */
#define MESSAGES_SHOWN 600
#define HELPER_THREADS 128 /* QEMU's I/O pool grows to 64. */

typedef struct {
    cc_machine machine;
    cc_confined process;
    cc_qmp qmp;
    int messages; /* QEMU's standard error. What does not fit in the pipe is dropped. */
} qemu;

/* Where QEMU's libraries, modules and SeaBIOS are, below the folder that holds its bin/. */
static const char *const prefix_folders[] = {"lib", "lib64", "share/qemu", "share/seabios"};

typedef struct {
    cc_confinement confinement;
    cc_path program;
    cc_path folders[CC_COUNT(prefix_folders)];
    cc_qemu_command command;
} setup;

/* The descriptors up to the files are QEMU's ends of what was made for it. */
static void setup_drop(setup *self) {
    for (int fd = 0; fd < CC_QEMU_FD_FILES; fd++) {
        cc_close(&self->confinement.fds[fd]);
    }
    cc_qemu_command_drop(&self->command);
}

static bool fail_with_messages(qemu *self, int status, cc_error *err) {
    char text[MESSAGES_MAX + 1];
    ssize_t count = read(self->messages, text, MESSAGES_MAX);
    size_t len = count > 0 ? (size_t)count : 0;
    for (size_t i = 0; i < len; i++) {
        if (text[i] == '\n' || text[i] == '\0') {
            text[i] = i + 1 < len ? ' ' : '\0';
        }
    }
    text[len] = '\0';
    return CC_FAIL(err, CC_ERR_UNAVAILABLE, "QEMU %s %d%s%s",
                   WIFSIGNALED(status) ? "was killed by signal" : "exited with status",
                   WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status),
                   len > 0 ? ": " : "", text + (len > MESSAGES_SHOWN ? len - MESSAGES_SHOWN : 0));
}

static bool has_stopped(cc_machine *machine) {
    qemu *self = (qemu *)machine;
    cc_error ignored;
    return !cc_qmp_read_events(&self->qmp, &ignored) || self->qmp.guest_stopped;
}

static bool check_end(cc_machine *machine, cc_error *err) {
    qemu *self = (qemu *)machine;
    if (self->qmp.guest_stopped) {
        return true;
    }
    int status = cc_confined_wait(&self->process, cc_deadline_in(EXIT_TIMEOUT_MS));
    return status == 0 || fail_with_messages(self, status, err);
}

static bool dump(cc_machine *machine, int fd, const char *path, cc_error *err) {
    (void)path;
    cc_qmp *qmp = &((qemu *)machine)->qmp;
    cc_deadline deadline = cc_deadline_in(CC_MACHINE_TIMEOUT_MS);
    return cc_qmp_execute(qmp, "{\"execute\":\"getfd\",\"arguments\":{\"fdname\":\"dump\"}}", fd,
                          deadline, err) &&
           cc_qmp_execute(qmp,
                          "{\"execute\":\"dump-guest-memory\","
                          "\"arguments\":{\"paging\":false,\"protocol\":\"fd:dump\"}}",
                          -1, deadline, err);
}

static void destroy(cc_machine *machine) {
    qemu *self = (qemu *)machine;
    cc_confined_drop(&self->process);
    cc_qmp_drop(&self->qmp);
    cc_close(&self->messages);
    free(self);
}

static const cc_machine_ops qemu_ops = {has_stopped, check_end, dump, destroy};

static void reach(cc_confinement *confinement, cc_reach_kind kind, const char *path) {
    confinement->reach[confinement->reach_count++] = (cc_reach){path, kind};
}

static bool choose_reach(setup *self, const cc_vm *vm, cc_error *err) {
    static const char *const loader[] = {"/usr/lib", "/usr/lib64", "/lib", "/lib64",
                                         "/etc/ld.so.cache"};
    cc_confinement *confinement = &self->confinement;
    for (size_t i = 0; i < CC_COUNT(loader); i++) {
        reach(confinement, CC_REACH_CODE, loader[i]);
    }
    cc_path program = self->program;
    const char *prefix = dirname(dirname(program.text));
    for (size_t i = 0; i < CC_COUNT(prefix_folders); i++) {
        if (!cc_path_format(&self->folders[i], err, "%s/%s", prefix, prefix_folders[i])) {
            return false;
        }
        reach(confinement, CC_REACH_CODE, self->folders[i].text);
    }
    reach(confinement, CC_REACH_CODE, self->program.text);
    reach(confinement, CC_REACH_DEVICE, "/dev/null");
    reach(confinement, CC_REACH_DEVICE, "/dev/urandom");
    if (vm->accel == CC_ACCEL_KVM) {
        reach(confinement, CC_REACH_DEVICE, CC_KVM_DEVICE);
    }
    if (vm->tee == CC_TEE_SNP) {
        reach(confinement, CC_REACH_DEVICE, CC_SEV_DEVICE);
    }
    if (vm->tee == CC_TEE_TDX) {
        reach(confinement, CC_REACH_SOCKETS, CC_QUOTE_FOLDER);
    }
    return true;
}

static bool make_descriptors(qemu *self, const cc_vm *vm, int fds[CC_CONFINE_FDS_MAX],
                             cc_error *err) {
    for (int fd = STDIN_FILENO; fd <= STDOUT_FILENO; fd++) {
        fds[fd] = open("/dev/null", O_RDWR | O_CLOEXEC);
        if (fds[fd] < 0) {
            return CC_FAIL_ERRNO(err, "cannot open /dev/null");
        }
    }
    return (vm->scratch_mib == 0 ||
            cc_scratch_file_open(vm->scratch_mib, &fds[CC_QEMU_FD_SCRATCH], err)) &&
           cc_pipe(O_NONBLOCK, &self->messages, &fds[STDERR_FILENO], err) &&
           cc_socket_pair(SOCK_STREAM, &self->machine.channel, &fds[CC_QEMU_FD_CHANNEL], err) &&
           cc_socket_pair(SOCK_STREAM, &self->qmp.fd, &fds[CC_QEMU_FD_MONITOR], err) &&
           (!cc_tee_is_simulated(vm->tee) ||
            cc_socket_pair(SOCK_STREAM, &self->machine.uart, &fds[CC_QEMU_FD_UART], err));
}

static bool spawn(qemu *self, const cc_plan *plan, const int files[CC_VM_FILE_COUNT],
                  cc_error *err) {
    CC_AUTO(setup) made = {0};
    cc_confinement *confinement = &made.confinement;
    for (int fd = 0; fd < CC_CONFINE_FDS_MAX; fd++) {
        confinement->fds[fd] = -1;
    }
    for (cc_vm_role role = 0; role < CC_VM_FILE_COUNT; role++) {
        confinement->fds[CC_QEMU_FD_FILES + role] = cc_plan_boots(plan, role) ? files[role] : -1;
    }
    confinement->argv = made.command.argv;
    confinement->limits = (cc_limits){.memory_mib = cc_plan_memory_limit_mib(plan),
                                      .tasks = plan->vm.cpus + HELPER_THREADS,
                                      .cpus = plan->vm.cpus + 1};
    return cc_probe_qemu("", &made.program, err) && choose_reach(&made, &plan->vm, err) &&
           cc_qemu_command_build(&made.command, made.program.text, plan, err) &&
           make_descriptors(self, &plan->vm, confinement->fds, err) &&
           cc_confined_start(&self->process, confinement, err);
}

/* QEMU answers from its main loop, which it enters when the machine is built and running. */
static bool await_guest(qemu *self, cc_error *err) {
    if (cc_qmp_execute(&self->qmp, "{\"execute\":\"qmp_capabilities\"}", -1,
                       cc_deadline_in(CC_MACHINE_TIMEOUT_MS), err)) {
        return true;
    }
    if (err->code != CC_ERR_UNAVAILABLE) {
        return CC_FAIL_CONTEXT(err, "QEMU did not start the guest");
    }
    int status = cc_confined_wait(&self->process, cc_deadline_in(EXIT_TIMEOUT_MS));
    return fail_with_messages(self, status, err);
}

bool cc_qemu_start(const cc_plan *plan, const int files[CC_VM_FILE_COUNT], cc_machine **out,
                   cc_error *err) {
    qemu *self = malloc(sizeof *self);
    if (self == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    *self = (qemu){.machine = {.ops = &qemu_ops, .channel = -1, .uart = -1, .watch = -1},
                   .qmp.fd = -1,
                   .messages = -1};
    CC_AUTO(cc_machine) *machine = &self->machine;
    if (!spawn(self, plan, files, err) || !await_guest(self, err)) {
        return false;
    }
    memcpy(machine->protections, self->process.protections, sizeof machine->protections);
    if (plan->dump) {
        machine->watch = self->qmp.fd;
    } else {
        cc_qmp_drop(&self->qmp);
    }
    *out = CC_MOVE(machine);
    return true;
}
