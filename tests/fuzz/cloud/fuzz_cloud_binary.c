/* Offers the input to every binary parser of the Azure, Nitro and NVIDIA formats. */
#include "attestation/azure/azure.h"
#include "attestation/azure/tpm_quote.h"
#include "attestation/nitro/nitro.h"
#include "attestation/nitro/nitro_document.h"
#include "attestation/nvidia/gpu_certificate.h"
#include "attestation/nvidia/nvidia.h"
#include "tests/fuzz/cloud/show.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    cc_bytes bytes = {data, size};
    cc_evidence evidence = {.bytes = bytes};
    fuzz_show(&cc_azure_format, &evidence);
    fuzz_show(&cc_nitro_format, &evidence);
    fuzz_show(&cc_nvidia_gpu_format, &evidence);

    cc_error err;
    cc_tpm_quote quote;
    uint8_t fwid[CC_GPU_FWID_SIZE];
    cc_nitro_document document;
    CC_AUTO(cc_buffer) out = {0};
    (void)!cc_tpm_quote_parse(bytes, &quote, &err);
    (void)!cc_tpm_signature_unwrap(bytes, &out, &err);
    (void)!cc_gpu_dice_fwid(bytes, fwid, &err);
    if (cc_nitro_document_parse(bytes, &document, &err) &&
        !cc_nitro_document_signed_bytes(&document, &out, &err)) {
        abort();
    }
    return 0;
}
