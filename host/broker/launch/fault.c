#include "host/broker/launch/fault.h"

#include <string.h>
#include <sys/mman.h>

#include "common/io.h"
#include "host/broker/state/launches.h"

/* The kernel skips zeros after the archive, so this one still boots. */
static bool lengthen_initramfs(cc_vm *vm, cc_path *path, int *file, cc_error *err) {
    CC_AUTO(cc_buffer) bytes = {0};
    *file = memfd_create("initramfs", MFD_CLOEXEC);
    if (*file < 0) {
        return CC_FAIL_ERRNO(err, "cannot copy the initramfs");
    }
    return cc_file_read(path->text, CC_VM_BOOT_FILE_MAX, &bytes, err) &&
           cc_buffer_append_zeros(&bytes, 1, err) &&
           cc_io_write_all(*file, cc_buffer_bytes(&bytes), CC_NEVER, err) &&
           cc_path_format(path, err, "/proc/self/fd/%d", *file) &&
           cc_vm_file_describe(path->text, &vm->files[CC_VM_INITRAMFS], err);
}

bool cc_fault_alter_vm(cc_fault fault, cc_vm *vm, cc_path *paths, int *file, cc_error *err) {
    vm->debug = fault == CC_FAULT_DEBUG;
    vm->simulation.vmpl = fault == CC_FAULT_VMPL;
    vm->simulation.old_tcb = fault == CC_FAULT_OLD_TCB;
    vm->simulation.revoked = fault == CC_FAULT_REVOKED;
    vm->host_data[0] ^= fault == CC_FAULT_OTHER_BROKER;
    if (fault == CC_FAULT_CMDLINE) {
        size_t len = strlen(vm->cmdline);
        (void)snprintf(vm->cmdline + len, sizeof vm->cmdline - len, " x");
    }
    return fault != CC_FAULT_INITRAMFS ||
           lengthen_initramfs(vm, &paths[CC_VM_INITRAMFS], file, err);
}

bool cc_fault_alter_answer(cc_fault fault, const cc_broker *broker, const cc_blueprint *blueprint,
                           cc_answer *answer, cc_error *err) {
    if (fault == CC_FAULT_LAUNCH_REUSED) {
        return cc_launches_claim(broker->state.database, blueprint->host_data_hex, &broker->ca,
                                 err);
    }
    if (fault != CC_FAULT_REPLAY && fault != CC_FAULT_OTHER_CONNECTION) {
        return true;
    }
    /* As if this evidence had arrived on a new connection. A replay meets a new nonce too. */
    uint8_t exporter[CC_EXPORTER_SIZE];
    return cc_random(exporter, sizeof exporter, err) &&
           (fault != CC_FAULT_REPLAY || cc_random(answer->challenge.nonce, CC_NONCE_SIZE, err)) &&
           cc_binding_of_connection(exporter, &answer->challenge, &answer->guest_key,
                                    answer->report_data, err);
}
