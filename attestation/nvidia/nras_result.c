#include "attestation/nvidia/nras_result.h"

#include <stdio.h>
#include <strings.h>

#include "common/json_match.h"
#include "common/text.h"

#define FAULT_SIZE 256

/* NVIDIA's documents spell it both "success" and "Success". */
static bool measurements_match(const cc_nras_token *gpu) {
    const char *result = json_string_value(json_object_get(gpu->claims, "measres"));
    return result != NULL && strcasecmp(result, "success") == 0;
}

static bool is_bad_chain(const json_t *claim) {
    const json_t *status = json_object_get(claim, "x-nvidia-cert-status");
    const json_t *ocsp = json_object_get(claim, "x-nvidia-cert-ocsp-status");
    return status != NULL && !(cc_json_is(status, "valid") && cc_json_is(ocsp, "good"));
}

/* The service's own error, or else the first claim that reports a failure; NULL if none does. */
static const char *find_fault(const cc_nras_token *gpu) {
    const json_t *error = json_object_get(gpu->claims, "x-nvidia-error-details");
    if (json_is_string(json_object_get(error, "message"))) {
        return json_string_value(json_object_get(error, "message"));
    }
    const char *name;
    json_t *claim;
    json_object_foreach (gpu->claims, name, claim) {
        if (json_is_false(claim) || is_bad_chain(claim)) {
            return name;
        }
    }
    return measurements_match(gpu) ? NULL : "measurements differ from the reference values";
}

static bool reject_overall(cc_appraisal *appraisal, const cc_nras_answer *answer) {
    char detail[FAULT_SIZE] = "it gave no cause";
    for (size_t i = 0; i < answer->gpu_count; i++) {
        const char *fault = find_fault(&answer->gpus[i]);
        if (fault != NULL) {
            (void)snprintf(detail, sizeof detail, "%s: %s", answer->gpus[i].name, fault);
            cc_text_clean(detail);
            break;
        }
    }
    return CC_REJECT(appraisal, CC_REASON_POLICY, CC_CHECK_NRAS,
                     "NRAS did not pass the GPUs (%s); check their driver, VBIOS and confidential "
                     "computing mode",
                     detail);
}

/* NRAS appraises NVSwitches too, with the same keys, measres, secboot and dbgstat. */
static bool is_of_a_gpu(const cc_nras_token *token) {
    return json_is_string(json_object_get(token->claims, CC_NRAS_DRIVER_VERSION)) &&
           json_is_string(json_object_get(token->claims, CC_NRAS_VBIOS_VERSION));
}

bool cc_nras_passed(const cc_nras_answer *answer) {
    return json_is_true(json_object_get(answer->overall.claims, "x-nvidia-overall-att-result"));
}

bool cc_nras_appraise_result(cc_appraisal *appraisal, const cc_nras_answer *answer) {
    if (!cc_nras_passed(answer)) {
        return reject_overall(appraisal, answer);
    }
    bool debug = false;
    for (size_t i = 0; i < answer->gpu_count; i++) {
        const cc_nras_token *gpu = &answer->gpus[i];
        if (!is_of_a_gpu(gpu)) {
            return CC_REJECT(appraisal, CC_REASON_POLICY, CC_CHECK_NRAS,
                             "the %s token names no GPU driver and VBIOS, so it is of another "
                             "device, such as an NVSwitch; give an answer about GPUs",
                             gpu->name);
        }
        if (!measurements_match(gpu) || !json_is_true(json_object_get(gpu->claims, "secboot"))) {
            return CC_REJECT(appraisal, CC_REASON_POLICY, CC_CHECK_NRAS,
                             "expected measres \"success\" and secboot true, but the %s token says "
                             "otherwise; check that GPU's driver and VBIOS",
                             gpu->name);
        }
        debug = debug || !cc_json_is(json_object_get(gpu->claims, "dbgstat"), "disabled");
    }
    cc_appraisal_pass(appraisal, CC_CHECK_NRAS, "the measurements match NVIDIA's reference values");
    cc_appraisal_claim(appraisal,
                       json_pack("{s:b, s:b}", CC_CLAIM_APPRAISED, true, "debug", debug));
    return cc_appraise_debug(appraisal, debug, "a GPU's dbgstat is not \"disabled\"");
}
