/* An answer of NRAS that someone else asked for, as evidence. */
#include "attestation/nvidia/nras_result.h"
#include "attestation/nvidia/nvidia.h"

#define KIND "nvidia-nras"

static json_t *describe(const cc_nras_token *gpu) {
    /* clang-format off */
    return json_pack("{s:O?, s:O?, s:O?, s:O?}",
        "driver_version", json_object_get(gpu->claims, CC_NRAS_DRIVER_VERSION),
        "vbios_version", json_object_get(gpu->claims, CC_NRAS_VBIOS_VERSION),
        "model", json_object_get(gpu->claims, "hwmodel"),
        "ueid", json_object_get(gpu->claims, "ueid"));
    /* clang-format on */
}

/* The first GPU's versions are repeated at the top. */
static json_t *claims_of(const cc_nras_answer *answer) {
    CC_AUTO(json_t) *gpus = json_object();
    for (size_t i = 0; i < answer->gpu_count; i++) {
        if (json_object_set_new(gpus, answer->gpus[i].name, describe(&answer->gpus[i])) != 0) {
            return NULL;
        }
    }
    const json_t *first = answer->gpus[0].claims;
    /* clang-format off */
    return json_pack("{s:o, s:O?, s:O?, s:b, s:O}",
        "nonce", cc_json_hex(CC_BYTES_OF(answer->nonce)),
        "driver_version", json_object_get(first, CC_NRAS_DRIVER_VERSION),
        "vbios_version", json_object_get(first, CC_NRAS_VBIOS_VERSION),
        "overall_result", cc_nras_passed(answer),
        "gpus", gpus);
    /* clang-format on */
}

static bool verify(cc_appraisal *appraisal, const cc_evidence *evidence, cc_error *err) {
    CC_AUTO(cc_nras_answer) answer = {0};
    if (!cc_appraise_kind(appraisal, KIND) || !cc_nras_answer_parse(evidence->json, &answer, err) ||
        !cc_nras_authenticate(appraisal, &answer, 0, err)) {
        return false;
    }
    cc_appraisal_claim(appraisal, claims_of(&answer));
    return cc_nras_appraise_result(appraisal, &answer) &&
           cc_appraise_field(appraisal, CC_FIELD_REPORT_DATA, CC_BYTES_OF(answer.nonce));
}

static bool show(const cc_evidence *evidence, const char **kind, json_t **claims, cc_error *err) {
    CC_AUTO(cc_nras_answer) answer = {0};
    if (!cc_nras_answer_parse(evidence->json, &answer, err)) {
        return false;
    }
    *kind = KIND;
    *claims = claims_of(&answer);
    return *claims != NULL || CC_FAIL_MEMORY(err);
}

static bool detect(const cc_evidence *evidence) {
    return cc_nras_answer_detect(evidence->json);
}

const cc_format cc_nvidia_nras_format = {.detect = detect, .show = show, .verify = verify};
