/* Offers the input to every JSON parser of the Azure and NVIDIA formats: as evidence, as runtime
 * data, as a key set, and as the header and payload of a token. */
#include "attestation/azure/azure.h"
#include "attestation/azure/hcl_report.h"
#include "attestation/core/jwk.h"
#include "attestation/nvidia/nvidia.h"
#include "common/base64.h"
#include "tests/fuzz/cloud/show.h"

static void show_as_token(cc_bytes bytes) {
    cc_error err;
    CC_AUTO(cc_buffer) part = {0};
    if (!cc_base64url_encode(bytes, &part, &err)) {
        abort();
    }
    const char *text = cc_buffer_text(&part);
    CC_AUTO(json_t) *token = json_sprintf("%s.%s.AAAA", text, text);
    CC_AUTO(json_t) *answer = json_pack("[[s, O], {s:O}]", "JWT", token, "GPU-0", token);
    fuzz_show(&cc_nvidia_nras_format, &(cc_evidence){.json = answer});
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    cc_error err;
    cc_bytes bytes = {data, size};
    CC_AUTO(json_t) *json = NULL;
    if (!cc_json_parse(bytes, "the input", &json, &err)) {
        return 0;
    }
    cc_evidence evidence = {.bytes = bytes, .json = json};
    fuzz_show(&cc_azure_format, &evidence);
    fuzz_show(&cc_nvidia_gpu_format, &evidence);
    fuzz_show(&cc_nvidia_nras_format, &evidence);
    show_as_token(bytes);

    CC_AUTO(cc_hcl_runtime) runtime = {0};
    (void)!cc_hcl_runtime_parse(bytes, &runtime, &err);
    CC_AUTO(EVP_PKEY) *key = NULL;
    json_t *jwk = cc_jwk_find(json, "k");
    (void)(jwk != NULL && cc_jwk_p384(jwk, &key, &err));
    return 0;
}
