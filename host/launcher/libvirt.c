/* The back end that has libvirt run a transient domain, which ends with the connection. */
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "common/io.h"
#include "host/doctor/probe.h"
#include "host/launcher/domain_xml.h"
#include "host/launcher/file_cache.h"
#include "host/launcher/janitor.h"
#include "host/launcher/libvirt_api.h"
#include "host/launcher/machine.h"
#include "host/launcher/scratch_file.h"

#define ACCEPT_TIMEOUT_MS 10000

typedef struct {
    cc_machine machine;
    cc_libvirt_api api;
    virConnectPtr connection;
    virDomainPtr domain;
} libvirt;

/* libvirt takes only paths, and its QEMU cannot enter the cache. This folder lasts until the domain
 * has started. Anyone may read the files in it by name; the sockets are for their owner alone, whom
 * libvirt changes to QEMU's user. */
typedef struct {
    cc_janitor janitor;
    int channel;
    int uart;
} stage;

static void stage_drop(stage *self) {
    cc_close(&self->channel);
    cc_close(&self->uart);
    cc_janitor_drop(&self->janitor);
}

static bool stage_file(const char *folder, cc_vm_role role, int file, uint64_t size,
                       cc_error *err) {
    cc_path path;
    if (!cc_path_format(&path, err, "%s/%s", folder, cc_vm_role_name(role))) {
        return false;
    }
    /* libvirt takes ownership of boot files, so only the disks, which may be large, are linked. */
    return (role >= CC_VM_ROOT && cc_file_link(file, path.text)) ||
           cc_file_copy(file, size, path.text) || CC_FAIL_ERRNO(err, "cannot write %s", path.text);
}

static bool stage_socket(const char *folder, const char *name, int *out, cc_error *err) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if ((size_t)snprintf(address.sun_path, sizeof address.sun_path, "%s/%s", folder, name) >=
        sizeof address.sun_path) {
        return CC_FAIL(err, CC_ERR_USAGE, "%s is too long for a socket; set a shorter TMPDIR",
                       folder);
    }
    *out = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return (*out >= 0 && bind(*out, (struct sockaddr *)&address, sizeof address) == 0 &&
            chmod(address.sun_path, 0600) == 0 && listen(*out, 1) == 0) ||
           CC_FAIL_ERRNO(err, "cannot listen on %s", address.sun_path);
}

static bool stage_fill(stage *self, const cc_plan *plan, const int files[CC_VM_FILE_COUNT],
                       cc_error *err) {
    if (!cc_janitor_make_folder(&self->janitor, cc_path_temporary(), 0711, err)) {
        return false;
    }
    const char *folder = self->janitor.folder.text;
    for (cc_vm_role role = 0; role < CC_VM_FILE_COUNT; role++) {
        if (cc_plan_boots(plan, role) &&
            !stage_file(folder, role, files[role], plan->vm.files[role].size, err)) {
            return false;
        }
    }
    cc_path scratch;
    return cc_path_format(&scratch, err, "%s/" CC_DOMAIN_SCRATCH, folder) &&
           (plan->vm.scratch_mib == 0 ||
            cc_scratch_file_create(scratch.text, plan->vm.scratch_mib, err)) &&
           stage_socket(folder, CC_DOMAIN_CHANNEL, &self->channel, err) &&
           (!cc_tee_is_simulated(plan->vm.tee) ||
            stage_socket(folder, CC_DOMAIN_UART, &self->uart, err));
}

static bool accept_qemu(int listener, int *out, cc_error *err) {
    if (!cc_io_wait(listener, POLLIN, cc_deadline_in(ACCEPT_TIMEOUT_MS), err)) {
        return CC_FAIL_CONTEXT(err, "libvirt's QEMU did not connect");
    }
    *out = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    return *out >= 0 || CC_FAIL_ERRNO(err, "cannot accept QEMU's connection");
}

/* In the domain's XML, the limit would keep a daemon without cgroups from starting it. */
static bool limit_memory(const libvirt *self, const cc_plan *plan) {
    virTypedParameter limit = {.field = VIR_DOMAIN_MEMORY_HARD_LIMIT,
                               .type = VIR_TYPED_PARAM_ULLONG,
                               .value.ul = cc_plan_memory_limit_mib(plan) << 10};
    return self->api.virDomainSetMemoryParameters(self->domain, &limit, 1,
                                                  VIR_DOMAIN_AFFECT_LIVE) == 0;
}

/* Confinement is libvirt's here, so this reports what can be seen of it. */
static void observe_protections(cc_machine *machine, bool limited) {
    static const char *const absent[CC_PROTECTION_COUNT] = {
        [CC_PROTECTION_UNPRIVILEGED] = "libvirt runs QEMU as root; set `user` in qemu.conf",
        [CC_PROTECTION_SECCOMP] = "no filter is seen on QEMU; set `seccomp_sandbox` in qemu.conf",
        [CC_PROTECTION_LANDLOCK] = "libvirt uses AppArmor or SELinux instead, if configured",
        [CC_PROTECTION_NAMESPACES] = "libvirt gives QEMU at most a private /dev",
        [CC_PROTECTION_NO_NETWORK] = "libvirt leaves QEMU itself on the host's network",
        [CC_PROTECTION_CGROUP] = "this libvirt daemon has no memory cgroup",
    };
    struct ucred peer = {0};
    socklen_t len = sizeof peer;
    (void)getsockopt(machine->channel, SOL_SOCKET, SO_PEERCRED, &peer, &len);
    cc_path path;
    cc_error ignored;
    CC_AUTO(cc_buffer) status = {0};
    bool applied[CC_PROTECTION_COUNT] = {
        [CC_PROTECTION_UNPRIVILEGED] = peer.uid != 0,
        [CC_PROTECTION_SECCOMP] = cc_path_format(&path, &ignored, "/proc/%d/status", peer.pid) &&
                                  cc_probe_read("", path.text, &status) &&
                                  strstr(cc_buffer_text(&status), "\nSeccomp:\t2") != NULL,
        [CC_PROTECTION_CGROUP] = limited,
    };
    for (size_t i = 0; i < CC_PROTECTION_COUNT; i++) {
        machine->protections[i].applied = true;
        if (!applied[i]) {
            cc_protection_set_unavailable(&machine->protections[i], absent[i]);
        }
    }
}

/* A transient domain is forgotten as it ends, and its reason with it; libvirt's log has that. */
static bool check_end(cc_machine *machine, cc_error *err) {
    (void)machine;
    (void)err;
    return true;
}

static bool dump(cc_machine *machine, int fd, const char *path, cc_error *err) {
    (void)fd;
    const libvirt *self = (libvirt *)machine;
    return self->api.virDomainCoreDumpWithFormat(
               self->domain, path, VIR_DOMAIN_CORE_DUMP_FORMAT_RAW, VIR_DUMP_MEMORY_ONLY) == 0 ||
           CC_FAIL(err, CC_ERR_UNAVAILABLE, "libvirt says: %s", self->api.virGetLastErrorMessage());
}

static void destroy(cc_machine *machine) {
    libvirt *self = (libvirt *)machine;
    if (self->domain != NULL) {
        (void)self->api.virDomainDestroy(self->domain);
        (void)self->api.virDomainFree(self->domain);
    }
    if (self->connection != NULL) {
        (void)self->api.virConnectClose(self->connection);
    }
    free(self);
}

static const cc_machine_ops libvirt_ops = {NULL, check_end, dump, destroy};

static bool create_domain(libvirt *self, const cc_plan *plan, const char *folder, cc_error *err) {
    const char *setting = getenv("LIBVIRT_DEFAULT_URI");
    const char *uri = setting != NULL && setting[0] != '\0' ? setting : "qemu:///system";
    self->connection = self->api.virConnectOpen(uri);
    if (self->connection == NULL) {
        return CC_FAIL(err, CC_ERR_UNAVAILABLE,
                       "cannot reach libvirt at %s (%s); start libvirtd and join the group "
                       "libvirt, or set LIBVIRT_DEFAULT_URI",
                       uri, self->api.virGetLastErrorMessage());
    }
    cc_domain_site site = {.name = strrchr(folder, '/') + 1,
                           .folder = folder,
                           .emulator = getenv("CC_QEMU"),
                           .system = strstr(uri, ":///system") != NULL};
    CC_AUTO(cc_buffer) xml = {0};
    if (!cc_domain_xml(plan, &site, &xml, err)) {
        return false;
    }
    self->domain = self->api.virDomainCreateXML(self->connection, cc_buffer_text(&xml),
                                                VIR_DOMAIN_START_AUTODESTROY);
    return self->domain != NULL ||
           CC_FAIL(err, CC_ERR_UNAVAILABLE, "libvirt did not start the VM: %s",
                   self->api.virGetLastErrorMessage());
}

bool cc_libvirt_start(const cc_plan *plan, const int files[CC_VM_FILE_COUNT], cc_machine **out,
                      cc_error *err) {
    libvirt *self = malloc(sizeof *self);
    if (self == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    *self = (libvirt){.machine = {.ops = &libvirt_ops, .channel = -1, .uart = -1, .watch = -1}};
    CC_AUTO(cc_machine) *machine = &self->machine;
    CC_AUTO(stage) staged = {.channel = -1, .uart = -1};
    if (!stage_fill(&staged, plan, files, err) || !cc_libvirt_api_load(&self->api, err) ||
        !create_domain(self, plan, staged.janitor.folder.text, err) ||
        !accept_qemu(staged.channel, &machine->channel, err) ||
        (staged.uart >= 0 && !accept_qemu(staged.uart, &machine->uart, err))) {
        return false;
    }
    observe_protections(machine, limit_memory(self, plan));
    *out = CC_MOVE(machine);
    return true;
}
