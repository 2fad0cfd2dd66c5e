#include "attestation/nvidia/gpu_evidence.h"

#include "attestation/core/encoding.h"

/* As nvattest prints it, as NRAS takes it, and as Trustee's attester sends it. */
static const char *const LIST_KEYS[] = {"evidences", "evidence_list", "device_evidence_list"};

void cc_gpu_list_drop(cc_gpu_list *list) {
    for (size_t i = 0; i < list->count; i++) {
        cc_buffer_drop(&list->gpus[i].report_bytes);
        cc_buffer_drop(&list->gpus[i].certificates);
    }
    free(list->gpus);
}

static const json_t *find_list(const json_t *json) {
    for (size_t i = 0; i < CC_COUNT(LIST_KEYS); i++) {
        const json_t *list = json_object_get(json, LIST_KEYS[i]);
        if (json_is_array(list)) {
            return list;
        }
    }
    return json_object_get(json_array_get(json, 0), "certificate") != NULL ? json : NULL;
}

bool cc_gpu_list_detect(const cc_evidence *evidence) {
    return cc_gpu_report_detect(evidence->bytes) || find_list(evidence->json) != NULL;
}

/* An entry's own "nonce" and "arch" are not signed, so they are not read. */
static bool read_entry(const json_t *entry, cc_gpu *gpu, cc_error *err) {
    return cc_decode_json_bytes(json_object_get(entry, "evidence"), "evidence", &gpu->report_bytes,
                                err) &&
           cc_decode_json_bytes(json_object_get(entry, "certificate"), "certificate",
                                &gpu->certificates, err) &&
           (gpu->certificates.len > 0 ||
            CC_FAIL(err, CC_ERR_MALFORMED, "certificate is empty; expected the GPU's chain"));
}

bool cc_gpu_list_read(const cc_evidence *evidence, cc_gpu_list *out, cc_error *err) {
    const json_t *entries = find_list(evidence->json);
    size_t count = entries == NULL ? 1 : json_array_size(entries);
    if (count == 0 || count > CC_GPUS_MAX) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "expected 1 to %d GPU reports, but found %zu",
                       CC_GPUS_MAX, count);
    }
    out->gpus = calloc(count, sizeof *out->gpus);
    if (out->gpus == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    out->count = count;
    for (size_t i = 0; i < count; i++) {
        cc_gpu *gpu = &out->gpus[i];
        if (!(entries == NULL ? cc_buffer_append(&gpu->report_bytes, evidence->bytes, err)
                              : read_entry(json_array_get(entries, i), gpu, err)) ||
            !cc_gpu_report_parse(cc_buffer_bytes(&gpu->report_bytes), &gpu->report, err)) {
            return CC_FAIL_CONTEXT(err, "the report of GPU %zu", i);
        }
    }
    return true;
}
