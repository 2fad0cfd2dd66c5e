#include "host/launcher/processor.h"

#include <string.h>

#include "attestation/measure/measure.h"
#include "attestation/simulator/sim_tdx.h"
#include "attestation/simulator/snp.h"
#include "common/file.h"
#include "common/io.h"
#include "host/launcher/plan.h"

#define PRODUCT CC_SNP_GENOA
#define VMPL_MAX 3
/* Four pages, the most that Linux lets a guest ask for (SEV_FW_BLOB_MAX_SIZE). */
#define LARGE_TABLE_SIZE ((size_t)16384)

struct cc_processor {
    cc_vm_simulation simulation;
    cc_sim_snp *snp; /* One of these two is NULL. */
    cc_sim_tdx *tdx;
    cc_snp_report report; /* All but what a request gives. */
    cc_tdx_body body;
    bool borrows_keys;
};

static bool read_file(const cc_vm *vm, const int files[CC_VM_FILE_COUNT], cc_vm_role role,
                      cc_buffer *out, cc_error *err) {
    if (lseek(files[role], 0, SEEK_SET) != 0) {
        return CC_FAIL_ERRNO(err, "cannot read the %s", cc_vm_role_name(role));
    }
    return cc_buffer_reserve(out, vm->files[role].size + 1, err) &&
           cc_io_read_all(files[role], CC_VM_BOOT_FILE_MAX, CC_NEVER, out, err);
}

static bool measure(const cc_vm *vm, const int files[CC_VM_FILE_COUNT], cc_registers *out,
                    cc_error *err) {
    CC_AUTO(cc_buffer) firmware = {0};
    CC_AUTO(cc_buffer) kernel = {0};
    CC_AUTO(cc_buffer) initramfs = {0};
    if (!read_file(vm, files, CC_VM_FIRMWARE, &firmware, err) ||
        !read_file(vm, files, CC_VM_KERNEL, &kernel, err) ||
        !read_file(vm, files, CC_VM_INITRAMFS, &initramfs, err)) {
        return false;
    }
    cc_boot boot = {.firmware = cc_buffer_bytes(&firmware),
                    .kernel = cc_buffer_bytes(&kernel),
                    .initramfs = cc_buffer_bytes(&initramfs),
                    .cmdline = vm->cmdline};
    return cc_measure(vm->tee, &boot, vm->cpus, out, err);
}

static bool open_snp(cc_processor *self, const cc_vm *vm, const cc_registers *registers,
                     const char *folder, cc_error *err) {
    if (!cc_sim_snp_open(folder, PRODUCT, &self->snp, err)) {
        return false;
    }
    cc_snp_report *report = &self->report;
    *report = cc_sim_snp_report(self->snp);
    report->policy = cc_plan_snp_policy(vm);
    memcpy(report->measurement, registers->measurement, sizeof report->measurement);
    memcpy(report->host_data, vm->host_data, sizeof report->host_data);
    if (vm->simulation.old_tcb) {
        /* Every component at version 1, which is below each published floor. */
        cc_sim_snp_set_tcb(self->snp, cc_snp_tcb_unpack(PRODUCT, 0x0101010101010101), report);
    }
    return cc_random(report->report_id, sizeof report->report_id, err);
}

static bool open_tdx(cc_processor *self, const cc_vm *vm, const cc_registers *registers,
                     const char *folder, cc_error *err) {
    cc_tdx_body *body = &self->body;
    *body = cc_sim_tdx_default_body();
    body->td_attributes |= vm->debug ? CC_TDX_ATTRIBUTE_DEBUG : 0;
    memcpy(body->mr_td, registers->measurement, sizeof body->mr_td);
    memcpy(body->mr_config_id, vm->host_data, sizeof body->mr_config_id);
    memcpy(body->rtmr[1], registers->rtmr1, sizeof body->rtmr[1]);
    memcpy(body->rtmr[2], registers->rtmr2, sizeof body->rtmr[2]);
    return cc_measure_simulated_rtmr0(vm->cpus, vm->memory_mib, body->rtmr[0], err) &&
           cc_sim_tdx_open(folder, &self->tdx, err);
}

bool cc_processor_new(const cc_vm *vm, const int files[CC_VM_FILE_COUNT], cc_processor **out,
                      cc_error *err) {
    CC_AUTO(cc_processor) *self = calloc(1, sizeof *self);
    if (self == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    self->simulation = vm->simulation;
    cc_registers registers;
    cc_path folder;
    if (!measure(vm, files, &registers, err) || !cc_path_cache("simulator", &folder, err) ||
        !(cc_tee_is_tdx(vm->tee) ? open_tdx : open_snp)(self, vm, &registers, folder.text, err)) {
        return CC_FAIL_CONTEXT(err, "the simulated security processor");
    }
    *out = CC_MOVE(self);
    return true;
}

bool cc_processor_sibling(const cc_processor *first, const cc_vm *vm, cc_processor **out,
                          cc_error *err) {
    cc_processor *self = *out = malloc(sizeof *self);
    if (self == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    *self = *first;
    self->borrows_keys = true;
    memcpy(self->report.host_data, vm->host_data, sizeof self->report.host_data);
    return cc_random(self->report.report_id, sizeof self->report.report_id, err);
}

void cc_processor_free(cc_processor *processor) {
    if (processor != NULL && !processor->borrows_keys) {
        cc_sim_snp_free(processor->snp);
        cc_sim_tdx_free(processor->tdx);
    }
    free(processor);
}

bool cc_processor_endorse(const cc_processor *processor, cc_link_started *started, cc_error *err) {
    bool revoked = processor->simulation.revoked;
    cc_buffer *collateral = started->collateral;
    if (processor->tdx != NULL) {
        started->collateral_count = 1;
        cc_sim_tdx_publication publication = {.revoke_pck_ca = revoked};
        return cc_sim_tdx_root(processor->tdx, &started->root, err) &&
               cc_sim_tdx_collateral(processor->tdx, &publication, &collateral[0], err);
    }
    started->collateral_count = 3;
    return cc_sim_snp_root(processor->snp, &started->root, err) &&
           cc_sim_snp_chain(processor->snp, false, &collateral[0], err) &&
           cc_sim_snp_leaf(processor->snp, &processor->report, &collateral[1], err) &&
           cc_sim_snp_crl(processor->snp, revoked, 0, &collateral[2], err);
}

bool cc_processor_snp_report(const cc_processor *processor,
                             const uint8_t report_data[CC_PROCESSOR_REPORT_DATA_SIZE],
                             uint32_t vmpl, cc_buffer *out, cc_error *err) {
    if (processor->snp == NULL || vmpl > VMPL_MAX) {
        return CC_FAIL(err, CC_ERR_USAGE, "not an SNP guest, or no such VMPL");
    }
    const cc_vm_simulation *simulation = &processor->simulation;
    cc_snp_report report = processor->report;
    report.vmpl = vmpl > simulation->vmpl ? vmpl : simulation->vmpl;
    memcpy(report.report_data, report_data, sizeof report.report_data);
    size_t padded_end = out->len + CC_SNP_REPORT_SIZE + LARGE_TABLE_SIZE;
    /* Linux's KVM gives a guest no certificate table. Other hosts do. */
    return cc_sim_snp_sign(processor->snp, &report, out, err) &&
           (!simulation->large_certificates ||
            (cc_sim_snp_table(processor->snp, &report, simulation->revoked, out, err) &&
             cc_buffer_append_zeros(out, padded_end - out->len, err)));
}

static bool bind_body(const cc_processor *processor,
                      const uint8_t report_data[CC_PROCESSOR_REPORT_DATA_SIZE], cc_tdx_body *out,
                      cc_error *err) {
    *out = processor->body;
    memcpy(out->report_data, report_data, sizeof out->report_data);
    return processor->tdx != NULL || CC_FAIL(err, CC_ERR_USAGE, "not a TDX guest");
}

bool cc_processor_td_report(const cc_processor *processor,
                            const uint8_t report_data[CC_PROCESSOR_REPORT_DATA_SIZE],
                            cc_buffer *out, cc_error *err) {
    cc_tdx_body body;
    uint8_t report[CC_SIM_TDX_REPORT_SIZE];
    return bind_body(processor, report_data, &body, err) && cc_sim_tdx_report(&body, report, err) &&
           cc_buffer_append(out, CC_BYTES_OF(report), err);
}

bool cc_processor_td_quote(const cc_processor *processor,
                           const uint8_t report_data[CC_PROCESSOR_REPORT_DATA_SIZE], cc_buffer *out,
                           cc_error *err) {
    cc_tdx_body body;
    cc_sim_tdx_platform platform = {.out_of_date = processor->simulation.old_tcb};
    return bind_body(processor, report_data, &body, err) &&
           cc_sim_tdx_quote(processor->tdx, &platform, &body, out, err);
}
