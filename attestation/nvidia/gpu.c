#include <stdio.h>

#include "attestation/core/pcr.h"
#include "attestation/nvidia/nras_request.h"
#include "attestation/nvidia/nvidia.h"
#include "attestation/services/services.h"

#define KIND "nvidia-gpu"

static json_t *describe(const cc_gpu_report *report) {
    /* clang-format off */
    return json_pack("{s:s, s:s, s:o}",
        "driver_version", report->driver_version,
        "vbios_version", report->vbios_version,
        "fwid", report->fwid.len > 0 ? cc_json_hex(report->fwid) : json_null());
    /* clang-format on */
}

/* The first GPU's versions are repeated at the top. `devices` is NULL for unverified reports. */
static json_t *claims_of(const cc_gpu_list *list, const cc_gpu_device *devices) {
    CC_AUTO(json_t) *gpus = json_object();
    for (size_t i = 0; i < list->count; i++) {
        const cc_gpu_report *report = &list->gpus[i].report;
        CC_AUTO(json_t) *gpu = describe(report);
        json_t *more =
            devices != NULL
                ? json_pack("{s:s, s:s}", "chip", devices[i].chip, "ueid", devices[i].ueid)
                : json_pack("{s:o}", "measurements",
                            cc_digests_json(report->measurements, CC_COUNT(report->measurements)));
        char name[32];
        (void)snprintf(name, sizeof name, "GPU-%zu", i);
        if (json_object_update_new(gpu, more) != 0 || json_object_set(gpus, name, gpu) != 0) {
            return NULL;
        }
    }
    const cc_gpu_report *first = &list->gpus[0].report;
    return json_pack("{s:o, s:s, s:s, s:O}", "nonce", cc_json_hex(first->nonce), "driver_version",
                     first->driver_version, "vbios_version", first->vbios_version, "gpus", gpus);
}

/* Otherwise an old report could ride along with a fresh one, or one GPU count as many. */
static bool verify_joins(cc_appraisal *appraisal, const cc_gpu_device *devices, size_t index) {
    const cc_gpu_device *device = &devices[index];
    if (!cc_bytes_equal(device->report->nonce, devices[0].report->nonce)) {
        return CC_REJECT(appraisal, CC_REASON_BINDING, CC_CHECK_REPORT_DATA,
                         "GPUs 0 and %zu answered different nonces; collect all reports at once, "
                         "or check them one by one",
                         index);
    }
    for (size_t i = 0; i < index; i++) {
        if (EVP_PKEY_eq(device->chain.certs[1]->key, devices[i].chain.certs[1]->key) == 1) {
            return CC_REJECT(appraisal, CC_REASON_BINDING, CC_CHECK_CHIP,
                             "reports %zu and %zu come from the same GPU; give each once", i,
                             index);
        }
    }
    return true;
}

static void record_genuine(cc_appraisal *appraisal, const cc_gpu_device *devices, size_t count) {
    const cc_chain *chain = &devices[0].chain;
    cc_appraisal_pass(appraisal, CC_CHECK_CHAIN, "%zu x %s, certified under the root \"%s\"", count,
                      devices[0].chip, chain->certs[chain->count - 1]->name);
    cc_appraisal_pass(appraisal, CC_CHECK_SIGNATURE, "each report is signed by its GPU");
    for (size_t i = 0; i < count; i++) {
        if (devices[i].report->fwid.len == 0) {
            cc_appraisal_skip(appraisal, CC_CHECK_FWID, "driver %s does not report the firmware",
                              devices[i].report->driver_version);
            return;
        }
    }
    cc_appraisal_pass(appraisal, CC_CHECK_FWID, "the firmware reported is the one certified");
}

static bool appraise_measurements(cc_appraisal *appraisal, const cc_gpu_device *devices,
                                  size_t count, cc_error *err) {
    /* NRAS learns which GPUs we check, so it is asked only by those who name it. */
    if (appraisal->services != NULL && cc_nras_wanted(appraisal->services)) {
        return cc_nras_request_appraisal(appraisal, devices, count, err);
    }
    cc_appraisal_skip(appraisal, CC_CHECK_NRAS, "NRAS was not asked");
    cc_appraisal_warn(appraisal,
                      "the GPU's measurements were not appraised, nor its debug mode or "
                      "revocation checked; for that go online, with --nras-url " CC_NRAS_ISSUER);
    return true;
}

static bool verify(cc_appraisal *appraisal, const cc_evidence *evidence, cc_error *err) {
    CC_AUTO(cc_gpu_list) list = {0};
    if (!cc_appraise_kind(appraisal, KIND) || !cc_gpu_list_read(evidence, &list, err)) {
        return false;
    }
    cc_gpu_device devices[CC_GPUS_MAX];
    size_t i = 0;
    do {
        if (!cc_gpu_device_verify(appraisal, &list.gpus[i], i, &devices[i], err) ||
            !verify_joins(appraisal, devices, i)) {
            return false;
        }
    } while (++i < list.count);
    record_genuine(appraisal, devices, list.count);
    cc_appraisal_claim(appraisal, claims_of(&list, devices));
    cc_appraisal_claim(appraisal, json_pack("{s:b}", CC_CLAIM_APPRAISED, false));
    return cc_appraise_field(appraisal, CC_FIELD_REPORT_DATA, list.gpus[0].report.nonce) &&
           appraise_measurements(appraisal, devices, list.count, err);
}

static bool show(const cc_evidence *evidence, const char **kind, json_t **claims, cc_error *err) {
    CC_AUTO(cc_gpu_list) list = {0};
    if (!cc_gpu_list_read(evidence, &list, err)) {
        return false;
    }
    *kind = KIND;
    *claims = claims_of(&list, NULL);
    return *claims != NULL || CC_FAIL_MEMORY(err);
}

const cc_format cc_nvidia_gpu_format = {
    .detect = cc_gpu_list_detect, .show = show, .verify = verify};
