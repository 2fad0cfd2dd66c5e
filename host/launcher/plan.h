/* A VM description together with what this host decides about it. */
#ifndef CC_HOST_LAUNCHER_PLAN_H
#define CC_HOST_LAUNCHER_PLAN_H

#include "host/link/vm.h"

#define CC_PORT_NAME "cc.channel"
#define CC_SNP_CPU_MODEL "EPYC-v4" /* A named model gives one measurement on every host. */
#define CC_SERIAL_SLOT 1           /* On PCI bus 0, in both back ends. */
#define CC_ROOT_SLOT 2
#define CC_SCRATCH_SLOT 3
#define CC_TOOLS_SLOT 4

typedef struct {
    cc_vm vm;       /* Its accelerator is never CC_ACCEL_AUTO. */
    unsigned c_bit; /* SNP: the page table bit that marks encrypted memory. */
    bool dump;      /* Memory will be dumped, so it has to outlast the guest's power-off. */
} cc_plan;

CC_MUST_USE bool cc_plan_make(const cc_vm *vm, cc_plan *out, cc_error *err);

/* Fails if this host cannot run the VM now; with CC_ERR_LIMIT if it has no free key slot. */
CC_MUST_USE bool cc_plan_check_host(const cc_plan *plan, cc_error *err);

/* For an `err` that holds why the VM did not start: says so if the cause is a full host. */
void cc_plan_explain_failure(const cc_plan *plan, cc_error *err);

/* Whether QEMU is given the file. Simulation boots by SeaBIOS, not by the firmware. */
bool cc_plan_boots(const cc_plan *plan, cc_vm_role role);

uint64_t cc_plan_snp_policy(const cc_vm *vm);

/* Appends HOST_DATA or MRCONFIGID in base64, as QEMU and libvirt take it. */
CC_MUST_USE bool cc_plan_host_data(const cc_plan *plan, cc_buffer *out, cc_error *err);

/* The most memory that QEMU may use, the guest's included. */
uint64_t cc_plan_memory_limit_mib(const cc_plan *plan);

#endif
