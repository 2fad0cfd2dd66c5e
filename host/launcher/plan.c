#include "host/launcher/plan.h"

#include <inttypes.h>
#include <string.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "attestation/snp/report.h"
#include "common/base64.h"
#include "host/doctor/doctor.h"
#include "host/doctor/probe.h"

#define USUAL_C_BIT 51
#define QEMU_OVERHEAD_MIB 512
#define TCG_CODE_CACHE_MIB 1024 /* QEMU's default. */

/* CPUID Fn8000_001F EBX[5:0] (AMD64 manual, volume 3, E.4.17). The usual value serves to print a
 * command line on another processor. */
static unsigned find_c_bit(void) {
#ifdef __x86_64__
    unsigned eax = 0;
    unsigned ebx = 0;
    unsigned ecx = 0;
    unsigned edx = 0;
    if (__get_cpuid(0x8000001F, &eax, &ebx, &ecx, &edx) && (ebx & 0x3F) != 0) {
        return ebx & 0x3F;
    }
#endif
    return USUAL_C_BIT;
}

bool cc_plan_make(const cc_vm *vm, cc_plan *out, cc_error *err) {
    cc_accel accel = cc_tee_is_simulated(vm->tee) ? vm->accel : CC_ACCEL_KVM;
    if (accel == CC_ACCEL_AUTO && !cc_probe_accel_setting(&accel, err)) {
        return false;
    }
    if (accel == CC_ACCEL_AUTO) {
        accel = cc_probe_usable("", CC_KVM_DEVICE) ? CC_ACCEL_KVM : CC_ACCEL_TCG;
    }
    *out = (cc_plan){.vm = *vm, .c_bit = vm->tee == CC_TEE_SNP ? find_c_bit() : 0};
    out->vm.accel = accel;
    return true;
}

static bool check_key_slots(cc_tee tee, cc_error *err) {
    cc_key_slots slots;
    return cc_tee_is_simulated(tee) || !cc_probe_key_slots("", tee, &slots) ||
           slots.used < slots.capacity ||
           CC_FAIL(err, CC_ERR_LIMIT,
                   "this host is full: all %" PRIu64 " memory encryption keys are in use; %s",
                   slots.capacity, cc_key_slots_fix(tee));
}

static bool check_kvm(const cc_vm *vm, cc_error *err) {
    cc_accel setting = CC_ACCEL_AUTO;
    if (!cc_probe_accel_setting(&setting, err)) {
        return false;
    }
    if (setting == CC_ACCEL_TCG) {
        return CC_FAIL(err, CC_ERR_UNAVAILABLE,
                       "this VM needs KVM, which CC_ACCEL=tcg forbids on this host; unset it");
    }
    /* libvirt's QEMU has its own rights. */
    return vm->vmm == CC_VMM_LIBVIRT || cc_probe_usable("", CC_KVM_DEVICE) ||
           CC_FAIL(err, CC_ERR_UNAVAILABLE,
                   "this user cannot use " CC_KVM_DEVICE "; enable virtualisation and join the "
                   "group kvm, or simulate with the accelerator tcg");
}

bool cc_plan_check_host(const cc_plan *plan, cc_error *err) {
    const cc_vm *vm = &plan->vm;
    return check_key_slots(vm->tee, err) &&
           (cc_tee_is_simulated(vm->tee) || cc_doctor_check_platform(vm->tee, vm->vmm, err)) &&
           (vm->accel != CC_ACCEL_KVM || check_kvm(vm, err));
}

/* Another launch may have taken the last slot since the check. KVM then answers EBUSY to
 * KVM_SEV_INIT2, which QEMU prints as a number, and EBUSY or ENOSPC to KVM_TDX_INIT_VM. */
static bool tells_of_no_slot(cc_tee tee, const char *text) {
    if (tee == CC_TEE_TDX) {
        return strstr(text, "KVM_TDX_INIT_VM") != NULL &&
               (strstr(text, "resource busy") != NULL || strstr(text, "No space left") != NULL);
    }
    return tee == CC_TEE_SNP && strstr(text, "failed to initialize ret=-16") != NULL;
}

void cc_plan_explain_failure(const cc_plan *plan, cc_error *err) {
    if (tells_of_no_slot(plan->vm.tee, err->message)) {
        cc_error_set(err, CC_ERR_LIMIT, "this host seems to be full; %s (%s)",
                     cc_key_slots_fix(plan->vm.tee), err->message);
    }
}

bool cc_plan_boots(const cc_plan *plan, cc_vm_role role) {
    return plan->vm.files[role].size > 0 &&
           (role != CC_VM_FIRMWARE || !cc_tee_is_simulated(plan->vm.tee));
}

uint64_t cc_plan_snp_policy(const cc_vm *vm) {
    return CC_SNP_POLICY_DEFAULT | (vm->debug ? CC_SNP_POLICY_DEBUG : 0);
}

bool cc_plan_host_data(const cc_plan *plan, cc_buffer *out, cc_error *err) {
    const cc_vm *vm = &plan->vm;
    return cc_base64_encode((cc_bytes){vm->host_data, cc_tee_host_data_size(vm->tee)}, out, err);
}

uint64_t cc_plan_memory_limit_mib(const cc_plan *plan) {
    uint64_t guest = plan->vm.memory_mib;
    /* A hardware guest has a shared page beside each private one, and reading it allocates it. */
    uint64_t dumped = plan->dump && !cc_tee_is_simulated(plan->vm.tee) ? guest : 0;
    /* The eighth is for page tables, and for a confidential guest's shared pages. */
    return guest + guest / 8 + dumped + QEMU_OVERHEAD_MIB +
           (plan->vm.accel == CC_ACCEL_TCG ? TCG_CODE_CACHE_MIB : 0);
}
