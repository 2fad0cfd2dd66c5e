#include "host/launcher/qemu_command.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "host/doctor/probe.h"

static void push(cc_qemu_command *command, char *owned) {
    if (owned == NULL || command->count == CC_QEMU_ARGS_MAX) {
        free(owned);
        command->failed = true;
        return;
    }
    command->argv[command->count++] = owned;
}

static void word(cc_qemu_command *command, const char *text) {
    push(command, strdup(text));
}

__attribute__((format(printf, 3, 4))) static void option(cc_qemu_command *command, const char *name,
                                                         const char *format, ...) {
    char *value = NULL;
    va_list args;
    va_start(args, format);
    int len = vasprintf(&value, format, args);
    va_end(args);
    word(command, name);
    push(command, len < 0 ? NULL : value);
}

static void add_machine(cc_qemu_command *command, const cc_vm *vm) {
    bool hardware = !cc_tee_is_simulated(vm->tee);
    option(command, "-machine", "q35,smm=off,vmport=off,sata=off,smbus=off,dump-guest-core=off%s%s",
           hardware ? ",confidential-guest-support=tee,memory-backend=ram" : "",
           vm->tee == CC_TEE_TDX ? ",kernel-irqchip=split" : "");
    option(command, "-accel", "%s", cc_accel_name(vm->accel));
    option(command, "-cpu", "%s",
           vm->tee == CC_TEE_SNP       ? CC_SNP_CPU_MODEL
           : vm->accel == CC_ACCEL_KVM ? "host"
                                       : CC_TCG_CPU);
    option(command, "-smp", "%" PRIu32, vm->cpus);
    option(command, "-m", "%" PRIu32 "M", vm->memory_mib);
    if (hardware) {
        option(command, "-object", "memory-backend-memfd,id=ram,size=%" PRIu32 "M,share=on",
               vm->memory_mib);
    }
}

static void add_tee(cc_qemu_command *command, const cc_plan *plan, const char *host_data) {
    if (plan->vm.tee == CC_TEE_SNP) {
        option(command, "-object",
               "sev-snp-guest,id=tee,cbitpos=%u,reduced-phys-bits=1,policy=%#" PRIx64
               ",kernel-hashes=on,host-data=%s",
               plan->c_bit, cc_plan_snp_policy(&plan->vm), host_data);
    } else if (plan->vm.tee == CC_TEE_TDX) {
        /* Only the JSON form can hold a socket address. */
        option(command, "-object",
               "{\"qom-type\":\"tdx-guest\",\"id\":\"tee\",\"sept-ve-disable\":true,"
               "\"mrconfigid\":\"%s\",\"quote-generation-socket\":"
               "{\"type\":\"unix\",\"path\":\"" CC_QUOTE_SOCKET "\"}}",
               host_data);
    } else {
        option(command, "-chardev", "socket,id=uart,fd=%d", CC_QEMU_FD_UART);
        option(command, "-device", "isa-serial,index=1,chardev=uart");
    }
}

static void add_boot_files(cc_qemu_command *command, const cc_plan *plan) {
    static const char *const names[] = {"-bios", "-kernel", "-initrd"};
    for (cc_vm_role role = 0; role < CC_COUNT(names); role++) {
        if (cc_plan_boots(plan, role)) {
            option(command, names[role], "/proc/self/fd/%u", CC_QEMU_FD_FILES + role);
        }
    }
    option(command, "-append", "%s", plan->vm.cmdline); /* QEMU takes it as it is, commas too. */
}

/* When the host's own disk is full, the guest gets an error rather than stopping. */
static void add_disk(cc_qemu_command *command, const char *name, int fd, const char *access,
                     int slot, const char *virtio) {
    option(command, "-blockdev",
           "driver=file,node-name=%s,filename=/proc/self/fd/%d,%s,locking=off", name, fd, access);
    option(command, "-device", "virtio-blk-pci,addr=%d,drive=%s,werror=report,%s", slot, name,
           virtio);
}

static void add_devices(cc_qemu_command *command, const cc_plan *plan) {
    /* A confidential guest refuses a device that would bypass its bounce buffers. */
    const char *virtio = cc_tee_is_simulated(plan->vm.tee) ? "disable-legacy=on"
                                                           : "disable-legacy=on,iommu_platform=on";
    option(command, "-chardev", "socket,id=channel,fd=%d", CC_QEMU_FD_CHANNEL);
    option(command, "-device", "virtio-serial-pci,addr=%d,max_ports=2,%s", CC_SERIAL_SLOT, virtio);
    option(command, "-device", "virtserialport,nr=1,chardev=channel,name=" CC_PORT_NAME);
    if (cc_plan_boots(plan, CC_VM_ROOT)) {
        add_disk(command, "root", CC_QEMU_FD_FILES + CC_VM_ROOT, "read-only=on", CC_ROOT_SLOT,
                 virtio);
    }
    if (plan->vm.scratch_mib > 0) {
        /* Nothing on it is of use after a crash, so it is never flushed. */
        add_disk(command, "scratch", CC_QEMU_FD_SCRATCH, "cache.no-flush=on", CC_SCRATCH_SLOT,
                 virtio);
    }
    if (cc_plan_boots(plan, CC_VM_TOOLS)) {
        add_disk(command, "tools", CC_QEMU_FD_FILES + CC_VM_TOOLS, "read-only=on", CC_TOOLS_SLOT,
                 virtio);
    }
}

bool cc_qemu_command_build(cc_qemu_command *command, const char *program, const cc_plan *plan,
                           cc_error *err) {
    CC_AUTO(cc_buffer) host_data = {0};
    if (!cc_plan_host_data(plan, &host_data, err)) {
        return false;
    }
    word(command, program);
    word(command, "-nodefaults");
    word(command, "-no-user-config");
    word(command, "-no-reboot");
    if (plan->dump) {
        word(command, "-no-shutdown");
    }
    option(command, "-display", "none");
    option(command, "-sandbox",
           "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny");
    option(command, "-chardev", "socket,id=monitor,fd=%d", CC_QEMU_FD_MONITOR);
    option(command, "-qmp", "chardev:monitor");
    add_machine(command, &plan->vm);
    add_tee(command, plan, cc_buffer_text(&host_data));
    add_boot_files(command, plan);
    add_devices(command, plan);
    return !command->failed || CC_FAIL_MEMORY(err);
}

void cc_qemu_command_drop(cc_qemu_command *command) {
    while (command->count > 0) {
        free(command->argv[--command->count]);
    }
}
