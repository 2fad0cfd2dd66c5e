/* The one description of a VM, which the broker writes and each launcher back end reads.
 * It is public: the host sees all of it. Its JSON form is in docs/link.md. */
#ifndef CC_HOST_LINK_VM_H
#define CC_HOST_LINK_VM_H

#include "attestation/measure/tee.h"
#include "common/json.h"

#define CC_VM_CPUS_MAX 255
#define CC_VM_MEMORY_MIN_MIB 64
#define CC_VM_MEMORY_MAX_MIB 1048576
#define CC_VM_CMDLINE_SIZE 2048 /* Linux's COMMAND_LINE_SIZE on x86, with the NUL. */
#define CC_VM_HOST_DATA_MAX 48
#define CC_VM_DIGEST_SIZE 32
#define CC_VM_BOOT_FILE_MAX ((uint64_t)256 << 20) /* Firmware, kernel and initramfs, each. */
#define CC_VM_ROOT_MAX ((uint64_t)64 << 30)
#define CC_VM_SCRATCH_MAX_MIB 65536
#define CC_VM_THROTTLE_MAX 1000

/* Without these two features a guest copies memory by words, not by bytes, which TCG runs faster.
 */
#define CC_TCG_CPU "max,-erms,-fsrm"

typedef enum {
    CC_ACCEL_AUTO,
    CC_ACCEL_KVM,
    CC_ACCEL_TCG
} cc_accel; /* AUTO: the host chooses. */
typedef enum {
    CC_VMM_QEMU,
    CC_VMM_LIBVIRT
} cc_vmm;

/* Names: auto, kvm, tcg; qemu, libvirt. Parsing fails with CC_ERR_USAGE and lists them. */
const char *cc_accel_name(cc_accel accel);
const char *cc_vmm_name(cc_vmm vmm);
CC_MUST_USE bool cc_accel_parse(const char *name, cc_accel *out, cc_error *err);
CC_MUST_USE bool cc_vmm_parse(const char *name, cc_vmm *out, cc_error *err);

/* 32 for SNP's HOST_DATA, 48 for TDX's MRCONFIGID. */
size_t cc_tee_host_data_size(cc_tee tee);

typedef enum {
    CC_VM_FIRMWARE, /* In simulation it is measured and not run. */
    CC_VM_KERNEL,
    CC_VM_INITRAMFS,
    CC_VM_ROOT,  /* The read-only /dev/vda, a multiple of 512 bytes. Size 0: no disk. */
    CC_VM_TOOLS, /* The same, after the scratch disk: /dev/vdc. */
    CC_VM_FILE_COUNT,
} cc_vm_role;

const char *cc_vm_role_name(cc_vm_role role);

typedef struct {
    uint8_t sha256[CC_VM_DIGEST_SIZE];
    uint64_t size;
} cc_vm_file;

/* Hashes a regular file, in bounded memory. */
CC_MUST_USE bool cc_vm_file_describe(const char *path, cc_vm_file *out, cc_error *err);
CC_MUST_USE bool cc_vm_file_describe_fd(int fd, cc_vm_file *out, cc_error *err);

typedef enum {
    CC_INTERFACES_BOTH,
    CC_INTERFACES_IOCTL,    /* Only /dev/sev-guest or /dev/tdx_guest. */
    CC_INTERFACES_CONFIGFS, /* Only configfs-tsm. */
    CC_INTERFACES_NONE,
} cc_report_interfaces;

/* How the simulated security processor departs from a healthy one. All zero on hardware. */
typedef struct {
    uint32_t vmpl; /* SNP: the lowest VMPL that it puts in a report, 0 to 3. */
    bool old_tcb;
    bool revoked; /* The ASK, or the PCK CA, is in the collateral's CRL. */
    cc_report_interfaces interfaces;
    uint32_t throttle;       /* It answers "busy" to this many requests first. */
    bool large_certificates; /* SNP: a certificate table of more than 8 KiB. */
} cc_vm_simulation;

typedef struct {
    cc_tee tee;
    cc_accel accel;
    cc_vmm vmm;
    uint32_t cpus;
    uint32_t memory_mib;
    uint32_t scratch_mib; /* The writable /dev/vdb, empty and gone with the VM. 0: no disk. */
    uint8_t host_data[CC_VM_HOST_DATA_MAX]; /* The first cc_tee_host_data_size() bytes count. */
    bool debug; /* Lets the host debug the guest. Refused for real TDX, as QEMU refuses it. */
    char cmdline[CC_VM_CMDLINE_SIZE]; /* Printable ASCII. */
    cc_vm_file files[CC_VM_FILE_COUNT];
    cc_vm_simulation simulation;
} cc_vm;

/* Checks the limits above, and that the fields go together. Fails with CC_ERR_USAGE. */
CC_MUST_USE bool cc_vm_check(const cc_vm *vm, cc_error *err);

/* Both call cc_vm_check(). Reading refuses unknown keys. */
CC_MUST_USE bool cc_vm_to_json(const cc_vm *vm, json_t **out, cc_error *err);
CC_MUST_USE bool cc_vm_from_json(json_t *json, cc_vm *out, cc_error *err);

#endif
