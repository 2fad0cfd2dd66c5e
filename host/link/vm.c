#include "host/link/vm.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "common/openssl.h"
#include "common/text.h"

#define SECTOR_SIZE 512
#define VMPL_MAX 3

static const char *const accel_names[] = {"auto", "kvm", "tcg"};
static const char *const vmm_names[] = {"qemu", "libvirt"};
static const char *const role_names[] = {"firmware", "kernel", "initramfs", "root", "tools"};
static const char *const interface_names[] = {"both", "ioctl", "configfs", "none"};

static bool find_name(const char *name, const char *what, const char *const *names, size_t count,
                      size_t *out, cc_error *err) {
    CC_AUTO(cc_buffer) known = {0};
    for (size_t i = 0; i < count; i++) {
        if (strcmp(name, names[i]) == 0) {
            *out = i;
            return true;
        }
        if (!cc_buffer_printf(&known, err, "%s%s", i == 0 ? "" : ", ", names[i])) {
            return false;
        }
    }
    return CC_FAIL(err, CC_ERR_USAGE, "unknown %s '%.40s'; choose from %s", what, name,
                   cc_buffer_text(&known));
}

const char *cc_accel_name(cc_accel accel) {
    return accel_names[accel];
}

const char *cc_vmm_name(cc_vmm vmm) {
    return vmm_names[vmm];
}

const char *cc_vm_role_name(cc_vm_role role) {
    return role_names[role];
}

bool cc_accel_parse(const char *name, cc_accel *out, cc_error *err) {
    size_t index = 0;
    if (!find_name(name, "accelerator", accel_names, CC_COUNT(accel_names), &index, err)) {
        return false;
    }
    *out = (cc_accel)index;
    return true;
}

bool cc_vmm_parse(const char *name, cc_vmm *out, cc_error *err) {
    size_t index = 0;
    if (!find_name(name, "VMM", vmm_names, CC_COUNT(vmm_names), &index, err)) {
        return false;
    }
    *out = (cc_vmm)index;
    return true;
}

size_t cc_tee_host_data_size(cc_tee tee) {
    return cc_tee_is_tdx(tee) ? 48 : 32;
}

bool cc_vm_file_describe_fd(int fd, cc_vm_file *out, cc_error *err) {
    CC_AUTO(EVP_MD_CTX) *digest = EVP_MD_CTX_new();
    bool hashed = digest != NULL && EVP_DigestInit(digest, EVP_sha256()) == 1;
    cc_vm_file file = {0};
    for (ssize_t count = 1; hashed && count > 0; file.size += (uint64_t)count) {
        uint8_t piece[65536];
        count = pread(fd, piece, sizeof piece, (off_t)file.size);
        if (count < 0) {
            return CC_FAIL_ERRNO(err, "cannot read");
        }
        hashed = EVP_DigestUpdate(digest, piece, (size_t)count) == 1;
    }
    if (!hashed || EVP_DigestFinal(digest, file.sha256, NULL) != 1) {
        return CC_FAIL_OPENSSL(err, CC_ERR_INTERNAL, "cannot hash");
    }
    *out = file;
    return true;
}

bool cc_vm_file_describe(const char *path, cc_vm_file *out, cc_error *err) {
    CC_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0) {
        return CC_FAIL_ERRNO(err, "cannot read %s", path);
    }
    if (!S_ISREG(status.st_mode)) {
        return CC_FAIL(err, CC_ERR_USAGE, "%s is not a regular file", path);
    }
    return cc_vm_file_describe_fd(fd, out, err) || CC_FAIL_CONTEXT(err, "%s", path);
}

static bool check_range(const char *field, uint64_t value, uint64_t min, uint64_t max,
                        cc_error *err) {
    return (value >= min && value <= max) ||
           CC_FAIL(err, CC_ERR_USAGE,
                   "the VM's %s must be from %" PRIu64 " to %" PRIu64 ", not %" PRIu64, field, min,
                   max, value);
}

static bool check_cmdline(const char cmdline[CC_VM_CMDLINE_SIZE], cc_error *err) {
    size_t len = strnlen(cmdline, CC_VM_CMDLINE_SIZE);
    for (size_t i = 0; i < len; i++) {
        if (cmdline[i] < ' ' || cmdline[i] > '~') {
            return CC_FAIL(err, CC_ERR_USAGE,
                           "byte %zu of the kernel command line is not printable ASCII", i + 1);
        }
    }
    return check_range("command line length", len, 0, CC_VM_CMDLINE_SIZE - 1, err);
}

static bool check_files(const cc_vm_file files[CC_VM_FILE_COUNT], cc_error *err) {
    uint64_t max = CC_VM_BOOT_FILE_MAX;
    return check_range("firmware size", files[CC_VM_FIRMWARE].size, 1, max, err) &&
           check_range("kernel size", files[CC_VM_KERNEL].size, 1, max, err) &&
           check_range("initramfs size", files[CC_VM_INITRAMFS].size, 1, max, err) &&
           check_range("root size", files[CC_VM_ROOT].size, 0, CC_VM_ROOT_MAX, err) &&
           check_range("tools size", files[CC_VM_TOOLS].size, 0, max, err) &&
           (((files[CC_VM_ROOT].size | files[CC_VM_TOOLS].size) % SECTOR_SIZE) == 0 ||
            CC_FAIL(err, CC_ERR_USAGE, "a disk image's size must be a multiple of %d bytes",
                    SECTOR_SIZE));
}

static bool is_healthy(const cc_vm_simulation *simulation) {
    return simulation->vmpl == 0 && !simulation->old_tcb && !simulation->revoked &&
           simulation->interfaces == CC_INTERFACES_BOTH && simulation->throttle == 0 &&
           !simulation->large_certificates;
}

static bool check_tee(const cc_vm *vm, cc_error *err) {
    const cc_vm_simulation *simulation = &vm->simulation;
    if (cc_tee_is_simulated(vm->tee)) {
        return check_range("VMPL", simulation->vmpl, 0, cc_tee_is_tdx(vm->tee) ? 0 : VMPL_MAX,
                           err) &&
               check_range("throttle", simulation->throttle, 0, CC_VM_THROTTLE_MAX, err);
    }
    if (!is_healthy(simulation)) {
        return CC_FAIL(err, CC_ERR_USAGE, "simulation settings need the TEE sim or sim-tdx");
    }
    if (vm->accel == CC_ACCEL_TCG) {
        return CC_FAIL(err, CC_ERR_USAGE, "%s needs the accelerator kvm; tcg can only simulate",
                       cc_tee_name(vm->tee));
    }
    return vm->tee != CC_TEE_TDX || !vm->debug ||
           CC_FAIL(err, CC_ERR_USAGE, "QEMU cannot launch a debuggable TDX guest");
}

bool cc_vm_check(const cc_vm *vm, cc_error *err) {
    return check_range("number of CPUs", vm->cpus, 1, CC_VM_CPUS_MAX, err) &&
           check_range("memory in MiB", vm->memory_mib, CC_VM_MEMORY_MIN_MIB, CC_VM_MEMORY_MAX_MIB,
                       err) &&
           check_range("scratch disk in MiB", vm->scratch_mib, 0, CC_VM_SCRATCH_MAX_MIB, err) &&
           check_cmdline(vm->cmdline, err) && check_files(vm->files, err) && check_tee(vm, err);
}

/* Returns NULL when out of memory. */
static json_t *file_to_json(const cc_vm_file *file) {
    return json_pack("{s:o, s:I}", "sha256", cc_json_hex(CC_BYTES_OF(file->sha256)), "size",
                     (json_int_t)file->size);
}

static bool simulation_to_json(const cc_vm_simulation *simulation, json_t **out, cc_error *err) {
    return is_healthy(simulation) ||
           cc_json_pack(out, err, "{s:I, s:b, s:b, s:s, s:I, s:b}", "vmpl",
                        (json_int_t)simulation->vmpl, "old_tcb", simulation->old_tcb, "revoked",
                        simulation->revoked, "interfaces", interface_names[simulation->interfaces],
                        "throttle", (json_int_t)simulation->throttle, "large_certificates",
                        simulation->large_certificates);
}

bool cc_vm_to_json(const cc_vm *vm, json_t **out, cc_error *err) {
    CC_AUTO(json_t) *simulation = NULL;
    CC_AUTO(json_t) *files = json_object();
    if (!cc_vm_check(vm, err) || !simulation_to_json(&vm->simulation, &simulation, err)) {
        return false;
    }
    for (size_t role = 0; role < CC_VM_FILE_COUNT; role++) {
        if (vm->files[role].size > 0 &&
            json_object_set_new(files, role_names[role], file_to_json(&vm->files[role])) != 0) {
            return CC_FAIL_MEMORY(err);
        }
    }
    cc_bytes host_data = {vm->host_data, cc_tee_host_data_size(vm->tee)};
    return cc_json_pack(out, err, "{s:s, s:s, s:s, s:I, s:I, s:I, s:o, s:b, s:s, s:O, s:O*}", "tee",
                        cc_tee_name(vm->tee), "accel", cc_accel_name(vm->accel), "vmm",
                        cc_vmm_name(vm->vmm), "cpus", (json_int_t)vm->cpus, "memory_mib",
                        (json_int_t)vm->memory_mib, "scratch_mib", (json_int_t)vm->scratch_mib,
                        "host_data", cc_json_hex(host_data), "debug", vm->debug, "cmdline",
                        vm->cmdline, "files", files, "simulation", simulation);
}

static bool narrow(const char *field, json_int_t value, uint32_t *out, cc_error *err) {
    if (value < 0 || value > UINT32_MAX) {
        return CC_FAIL(err, CC_ERR_USAGE, "the VM's %s is out of range", field);
    }
    *out = (uint32_t)value;
    return true;
}

static bool files_from_json(json_t *json, cc_vm_file out[CC_VM_FILE_COUNT], cc_error *err) {
    json_t *files[CC_VM_FILE_COUNT] = {0};
    if (!cc_json_unpack(json, "the VM's files", err, "{s:o, s:o, s:o, s?o, s?o!}", role_names[0],
                        &files[0], role_names[1], &files[1], role_names[2], &files[2],
                        role_names[3], &files[3], role_names[4], &files[4])) {
        return false;
    }
    for (size_t role = 0; role < CC_VM_FILE_COUNT; role++) {
        if (files[role] == NULL) {
            continue;
        }
        const char *sha256 = NULL;
        json_int_t size = 0;
        if (!cc_json_unpack(files[role], role_names[role], err, "{s:s, s:I!}", "sha256", &sha256,
                            "size", &size) ||
            !cc_hex_decode_exact(sha256, "sha256", CC_VM_DIGEST_SIZE, out[role].sha256, err)) {
            return false;
        }
        out[role].size = (uint64_t)size;
    }
    return true;
}

static bool simulation_from_json(json_t *json, cc_vm_simulation *out, cc_error *err) {
    json_int_t vmpl = 0;
    json_int_t throttle = 0;
    int old_tcb = 0;
    int revoked = 0;
    int large = 0;
    const char *interfaces = interface_names[CC_INTERFACES_BOTH];
    size_t index = 0;
    if (!cc_json_unpack(json, "the VM's simulation", err, "{s?I, s?b, s?b, s?s, s?I, s?b!}", "vmpl",
                        &vmpl, "old_tcb", &old_tcb, "revoked", &revoked, "interfaces", &interfaces,
                        "throttle", &throttle, "large_certificates", &large) ||
        !find_name(interfaces, "report interfaces", interface_names, CC_COUNT(interface_names),
                   &index, err)) {
        return false;
    }
    *out = (cc_vm_simulation){.old_tcb = old_tcb,
                              .revoked = revoked,
                              .interfaces = (cc_report_interfaces)index,
                              .large_certificates = large};
    return narrow("VMPL", vmpl, &out->vmpl, err) &&
           narrow("throttle", throttle, &out->throttle, err);
}

bool cc_vm_from_json(json_t *json, cc_vm *out, cc_error *err) {
    struct {
        const char *tee, *accel, *vmm, *host_data, *cmdline;
        json_int_t cpus, memory_mib, scratch_mib;
        int debug;
        json_t *files, *simulation;
    } in = {0};
    cc_vm vm = {0};
    if (!cc_json_unpack(json, "the VM description", err,
                        "{s:s, s:s, s:s, s:I, s:I, s?I, s:s, s:b, s:s, s:o, s?o!}", "tee", &in.tee,
                        "accel", &in.accel, "vmm", &in.vmm, "cpus", &in.cpus, "memory_mib",
                        &in.memory_mib, "scratch_mib", &in.scratch_mib, "host_data", &in.host_data,
                        "debug", &in.debug, "cmdline", &in.cmdline, "files", &in.files,
                        "simulation", &in.simulation) ||
        !cc_tee_parse(in.tee, &vm.tee, err) || !cc_accel_parse(in.accel, &vm.accel, err) ||
        !cc_vmm_parse(in.vmm, &vm.vmm, err) || !narrow("number of CPUs", in.cpus, &vm.cpus, err) ||
        !narrow("memory", in.memory_mib, &vm.memory_mib, err) ||
        !narrow("scratch disk", in.scratch_mib, &vm.scratch_mib, err) ||
        !cc_hex_decode_exact(in.host_data, "host_data", cc_tee_host_data_size(vm.tee), vm.host_data,
                             err) ||
        !check_range("command line length", strlen(in.cmdline), 0, sizeof vm.cmdline - 1, err) ||
        !files_from_json(in.files, vm.files, err) ||
        (in.simulation != NULL && !simulation_from_json(in.simulation, &vm.simulation, err))) {
        return false;
    }
    vm.debug = in.debug;
    memcpy(vm.cmdline, in.cmdline, strlen(in.cmdline));
    if (!cc_vm_check(&vm, err)) {
        return false;
    }
    *out = vm;
    return true;
}
