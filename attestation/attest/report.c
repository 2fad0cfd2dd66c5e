#include "attestation/attest/report.h"

#include "attestation/attest/azure.h"
#include "attestation/attest/imds.h"

const char *const cc_attest_interface_names[CC_ATTEST_INTERFACE_COUNT] = {
    [CC_ATTEST_AUTO] = "auto",
    [CC_ATTEST_SEV_GUEST] = "sev-guest",
    [CC_ATTEST_TSM] = "configfs-tsm",
    [CC_ATTEST_TDX_GUEST] = "tdx-guest",
    [CC_ATTEST_AZURE_VTPM] = "azure-vtpm",
};

void cc_attest_result_drop(cc_attest_result *result) {
    cc_buffer_drop(&result->evidence);
}

static bool from_kernel(const cc_attest_options *options, cc_attest_result *out, cc_error *err) {
    cc_collect_options collect = {
        .interface = options->interface == CC_ATTEST_SEV_GUEST ? CC_COLLECT_DEVICE
                     : options->interface == CC_ATTEST_TSM     ? CC_COLLECT_TSM
                                                               : CC_COLLECT_ANY,
        .root = options->root,
        .vmpl = options->vmpl,
    };
    CC_AUTO(cc_collected) got = {0};
    if (!cc_collect_evidence(&collect, options->data, &got, err)) {
        return false;
    }
    out->tee = got.tee;
    out->interface = got.interface == CC_COLLECT_DEVICE ? CC_ATTEST_SEV_GUEST : CC_ATTEST_TSM;
    out->evidence = cc_buffer_move(&got.bytes);
    return true;
}

static bool from_tdreport(const cc_attest_options *options, cc_attest_result *out, cc_error *err) {
    CC_AUTO(cc_buffer) tdreport = {0};
    out->tee = CC_COLLECT_TDX;
    out->interface = CC_ATTEST_TDX_GUEST;
    return cc_collect_tdreport(&(cc_collect_options){.root = options->root}, options->data,
                               &tdreport, err) &&
           cc_imds_td_quote(&options->imds, cc_buffer_bytes(&tdreport), options->data,
                            &out->evidence, err);
}

static bool from_any(const cc_attest_options *options, cc_attest_result *out, cc_error *err) {
    cc_error kernel_error;
    if (from_kernel(options, out, &kernel_error)) {
        return true;
    }
    if (kernel_error.code != CC_ERR_NOT_FOUND) {
        *err = kernel_error;
        return false;
    }
    if (cc_attest_azure(options, out, err)) {
        return true;
    }
    return err->code == CC_ERR_NOT_FOUND &&
           CC_FAIL(err, CC_ERR_NOT_FOUND, "%s. Nor is it an Azure confidential VM: %s",
                   kernel_error.message, err->message);
}

bool cc_attest_report(const cc_attest_options *options, cc_attest_result *out, cc_error *err) {
    switch (options->interface) {
    case CC_ATTEST_AUTO:
        return from_any(options, out, err);
    case CC_ATTEST_TDX_GUEST:
        return from_tdreport(options, out, err);
    case CC_ATTEST_AZURE_VTPM:
        return cc_attest_azure(options, out, err);
    default:
        return from_kernel(options, out, err);
    }
}
