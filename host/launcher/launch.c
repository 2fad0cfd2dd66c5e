#include "host/launcher/launch.h"

#include <fcntl.h>
#include <signal.h>

#include "host/launcher/domain_xml.h"
#include "host/launcher/file_cache.h"
#include "host/launcher/qemu_command.h"
#include "host/launcher/relay.h"
#include "host/link/dial.h"

#define LINK_TIMEOUT_MS 60000
#define TICKET_MAX 16384

typedef struct {
    int link_in;
    int link_out;
    cc_lease lease;
    cc_plan plan;
    int files[CC_VM_FILE_COUNT];
    cc_machine *machine;
    cc_processor *processor;
    int signals;
} launch;

static void launch_drop(launch *self) {
    cc_machine_drop(&self->machine);
    cc_processor_free(self->processor);
    for (size_t role = 0; role < CC_VM_FILE_COUNT; role++) {
        cc_close(&self->files[role]);
    }
    cc_close(&self->signals);
}

static bool obtain_files(launch *self, cc_error *err) {
    cc_file_cache cache;
    if (!cc_file_cache_open(&cache, err)) {
        return false;
    }
    for (cc_vm_role role = 0; role < CC_VM_FILE_COUNT; role++) {
        const cc_vm_file *file = &self->plan.vm.files[role];
        if (file->size > 0 && !cc_file_cache_get(&cache, file, self->link_in, self->link_out,
                                                 &self->files[role], err)) {
            return CC_FAIL_CONTEXT(err, "the %s", cc_vm_role_name(role));
        }
    }
    return true;
}

static bool start_machine(launch *self, cc_error *err) {
    bool libvirt = self->plan.vm.vmm == CC_VMM_LIBVIRT;
    if (!(libvirt ? cc_libvirt_start : cc_qemu_start)(&self->plan, self->files, &self->machine,
                                                      err)) {
        cc_plan_explain_failure(&self->plan, err);
        return false;
    }
    return true;
}

static bool start(launch *self, bool dump, cc_link_started *started, cc_error *err) {
    cc_vm vm;
    if (!cc_link_read_launch(self->link_in, cc_deadline_in(LINK_TIMEOUT_MS), &self->lease, &vm,
                             err) ||
        !cc_plan_make(&vm, &self->plan, err)) {
        return false;
    }
    self->plan.dump = dump;
    if (!cc_plan_check_host(&self->plan, err) || !obtain_files(self, err) ||
        !start_machine(self, err)) {
        return false;
    }
    started->accel = self->plan.vm.accel;
    for (size_t i = 0; i < CC_PROTECTION_COUNT; i++) {
        started->protections[i] = self->machine->protections[i];
    }
    /* The guest boots while its files are measured. */
    return (!cc_tee_is_simulated(vm.tee) ||
            (cc_processor_new(&vm, self->files, &self->processor, err) &&
             cc_processor_endorse(self->processor, started, err))) &&
           cc_relay_catch_signals(&self->signals, err); /* Until now, one left nothing behind. */
}

static bool dump_memory(cc_machine *machine, const char *path, cc_error *err) {
    CC_AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    cc_path absolute;
    if (fd < 0 || realpath(path, absolute.text) == NULL) {
        return CC_FAIL_ERRNO(err, "cannot write %s", path);
    }
    if (!machine->ops->dump(machine, fd, absolute.text, err)) {
        (void)!ftruncate(fd, 0); /* A search of half a dump would prove nothing. */
        return CC_FAIL_CONTEXT(err, "cannot dump the guest's memory");
    }
    return true;
}

static bool run(launch *self, const char *dump_path, cc_error *err) {
    cc_machine *machine = self->machine;
    CC_AUTO(cc_uart) uart = {
        .fd = machine->uart, .vm = &self->plan.vm, .processor = self->processor};
    cc_relay_end end = CC_RELAY_LINK_CLOSED;
    return cc_relay_run(self->link_in, self->link_out, &self->lease, machine, &uart, self->signals,
                        &end, err) &&
           (end != CC_RELAY_GUEST_ENDED || machine->ops->check_end(machine, err)) &&
           (dump_path == NULL || dump_memory(machine, dump_path, err));
}

static cc_launch_result serve(int link_in, int link_out, const cc_lease *lease,
                              const char *dump_path, cc_error *err) {
    (void)signal(SIGCHLD, SIG_DFL); /* If it was ignored, no exit status could be had. */
    CC_AUTO(launch) self = {.link_in = link_in,
                            .link_out = link_out,
                            .lease = *lease,
                            .files = {-1, -1, -1, -1, -1},
                            .signals = -1};
    CC_AUTO(cc_link_started) started = {0};
    if (!start(&self, dump_path != NULL, &started, err)) {
        cc_error unsent;
        return cc_link_write_error(link_out, err, cc_deadline_in(LINK_TIMEOUT_MS), &unsent)
                   ? CC_LAUNCH_REFUSED
                   : CC_LAUNCH_FAILED;
    }
    if (!cc_link_write_started(link_out, &started, cc_deadline_in(LINK_TIMEOUT_MS), err)) {
        return err->code == CC_ERR_UNAVAILABLE ? CC_LAUNCH_ENDED : CC_LAUNCH_FAILED;
    }
    return run(&self, dump_path, err) ? CC_LAUNCH_ENDED : CC_LAUNCH_FAILED;
}

cc_launch_result cc_launch_serve(int link_in, int link_out, const char *dump_path, cc_error *err) {
    (void)signal(SIGPIPE, SIG_IGN);
    return serve(link_in, link_out, &(cc_lease){0}, dump_path, err);
}

cc_launch_result cc_launch_dial(const char *ticket_path, cc_error *err) {
    (void)signal(SIGPIPE, SIG_IGN);
    CC_AUTO(cc_buffer) ticket = {0};
    CC_AUTO_CLOSE int link = -1;
    cc_lease lease;
    return cc_file_read(ticket_path, TICKET_MAX, &ticket, err) &&
                   cc_lease_decode(cc_buffer_bytes(&ticket), &lease, err) &&
                   cc_dial_first(&lease, &link, err)
               ? serve(link, link, &lease, NULL, err)
               : CC_LAUNCH_FAILED;
}

bool cc_launch_print(cc_bytes description, cc_buffer *out, cc_error *err) {
    CC_AUTO(json_t) *json = NULL;
    cc_vm vm;
    cc_plan plan;
    if (!cc_json_parse(description, "the VM description", &json, err) ||
        !cc_vm_from_json(json, &vm, err) || !cc_plan_make(&vm, &plan, err)) {
        return false;
    }
    if (vm.vmm == CC_VMM_LIBVIRT) {
        cc_domain_site site = {.name = "cc-launch", .folder = "/var/tmp/cc-launch", .system = true};
        return cc_domain_xml(&plan, &site, out, err);
    }
    CC_AUTO(cc_qemu_command) command = {0};
    bool printed = cc_qemu_command_build(&command, "qemu-system-x86_64", &plan, err);
    for (size_t i = 0; i < command.count; i++) {
        printed = printed && cc_buffer_printf(out, err, "%s\n", command.argv[i]);
    }
    return printed;
}
