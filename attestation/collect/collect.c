#include "attestation/collect/collect.h"

#include <string.h>

#include "attestation/collect/interfaces.h"
#include "common/file.h"

/* ATTESTATION_REPORT of the SEV-SNP firmware ABI. */
#define SNP_HOST_DATA_AT 0xC0
#define SNP_HOST_DATA_SIZE 32

/* TDREPORT_STRUCT of the TDX module ABI. */
#define TDREPORT_MRCONFIGID_AT 576
#define TDREPORT_MRCONFIGID_SIZE 48

/* A quote's body follows its header and, from version 5, a type and a size. */
#define QUOTE_V4_DATA_AT (48 + 520)
#define QUOTE_V5_DATA_AT (48 + 6 + 520)

void cc_collected_drop(cc_collected *evidence) {
    cc_buffer_drop(&evidence->bytes);
}

const char *cc_collect_tee_name(cc_collect_tee tee) {
    return tee == CC_COLLECT_SNP ? "snp" : "tdx";
}

const char *cc_collect_interface_name(cc_collect_interface interface) {
    return interface == CC_COLLECT_DEVICE ? "sev-guest" : "configfs-tsm";
}

static bool locate(const cc_collect_options *options, const char *name, cc_path *out,
                   cc_error *err) {
    return cc_path_format(out, err, "%s%s", options->root != NULL ? options->root : "", name);
}

static bool is_present(const cc_collect_options *options, const char *name) {
    cc_path path;
    cc_error ignored;
    return locate(options, name, &path, &ignored) && access(path.text, F_OK) == 0;
}

bool cc_collect_detect(const cc_collect_options *options, cc_collect_tee *out, cc_error *err) {
    if (is_present(options, CC_SEV_GUEST_PATH)) {
        *out = CC_COLLECT_SNP;
        return true;
    }
    if (is_present(options, CC_TDX_GUEST_PATH)) {
        *out = CC_COLLECT_TDX;
        return true;
    }
    if (!is_present(options, CC_TSM_PATH)) {
        return CC_FAIL(err, CC_ERR_NOT_FOUND,
                       "no report device: there is no " CC_SEV_GUEST_PATH ", " CC_TDX_GUEST_PATH
                       " or " CC_TSM_PATH ". This is not a confidential VM, or its sev-guest or "
                       "tdx-guest driver is not loaded");
    }
    cc_path path;
    return locate(options, CC_TSM_PATH, &path, err) &&
           (cc_tsm_provider(path.text, out, err) ||
            CC_FAIL_CONTEXT(err, "no report device: %s", path.text));
}

static bool choose_interface(const cc_collect_options *options, cc_collect_tee tee,
                             cc_collect_interface *out, cc_error *err) {
    if (options->interface == CC_COLLECT_DEVICE && tee == CC_COLLECT_TDX) {
        return CC_FAIL(err, CC_ERR_USAGE, "this is a TDX guest: only configfs-tsm gives a quote");
    }
    if (options->interface == CC_COLLECT_DEVICE ||
        (options->interface == CC_COLLECT_ANY && is_present(options, CC_SEV_GUEST_PATH))) {
        *out = CC_COLLECT_DEVICE;
        return true;
    }
    *out = CC_COLLECT_TSM;
    return is_present(options, CC_TSM_PATH) ||
           CC_FAIL(err, CC_ERR_UNAVAILABLE,
                   "there is no " CC_TSM_PATH ": it needs Linux 6.7 or later, and configfs "
                   "mounted on /sys/kernel/config");
}

static bool check_report_data(cc_bytes report, size_t offset, const uint8_t *expected,
                              cc_error *err) {
    cc_bytes found;
    return cc_read_at(report, "report data", offset, CC_COLLECT_DATA_SIZE, &found, err) &&
           (cc_bytes_equal(found, (cc_bytes){expected, CC_COLLECT_DATA_SIZE}) ||
            CC_FAIL(err, CC_ERR_UNTRUSTED, "the report holds other report data than was asked"));
}

bool cc_collect_check_quote(cc_bytes quote, const uint8_t report_data[CC_COLLECT_DATA_SIZE],
                            cc_error *err) {
    cc_bytes header = quote;
    uint16_t version = 0;
    if (!cc_read_le16(&header, "quote version", &version, err)) {
        return false;
    }
    if (version != 4 && version != 5) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "expected a quote of version 4 or 5, found %u",
                       version);
    }
    return check_report_data(quote, version == 4 ? QUOTE_V4_DATA_AT : QUOTE_V5_DATA_AT, report_data,
                             err);
}

bool cc_collect_evidence(const cc_collect_options *options,
                         const uint8_t report_data[CC_COLLECT_DATA_SIZE], cc_collected *out,
                         cc_error *err) {
    CC_AUTO(cc_collected) got = {0};
    if (!cc_collect_detect(options, &got.tee, err) ||
        !choose_interface(options, got.tee, &got.interface, err)) {
        return false;
    }
    bool device = got.interface == CC_COLLECT_DEVICE;
    cc_path path;
    if (!locate(options, device ? CC_SEV_GUEST_PATH : CC_TSM_PATH, &path, err)) {
        return false;
    }
    if (!(device ? cc_sev_guest_report(path.text, options->vmpl, report_data, &got.bytes, err)
                 : cc_tsm_report(path.text, options->vmpl, report_data, &got.bytes, err))) {
        return CC_FAIL_CONTEXT(err, "%s", path.text);
    }
    cc_bytes bytes = cc_buffer_bytes(&got.bytes);
    if (!(got.tee == CC_COLLECT_SNP
              ? check_report_data(bytes, CC_COLLECT_SNP_DATA_AT, report_data, err)
              : cc_collect_check_quote(bytes, report_data, err))) {
        return CC_FAIL_CONTEXT(err, "%s", path.text);
    }
    *out = (cc_collected){got.tee, got.interface, cc_buffer_move(&got.bytes)};
    return true;
}

bool cc_collect_tdreport(const cc_collect_options *options,
                         const uint8_t report_data[CC_COLLECT_DATA_SIZE], cc_buffer *out,
                         cc_error *err) {
    cc_path path;
    if (!locate(options, CC_TDX_GUEST_PATH, &path, err)) {
        return false;
    }
    CC_AUTO(cc_buffer) report = {0};
    if (!cc_tdx_guest_report(path.text, report_data, &report, err) ||
        !check_report_data(cc_buffer_bytes(&report), CC_COLLECT_TDREPORT_DATA_AT, report_data,
                           err)) {
        return CC_FAIL_CONTEXT(err, "%s", path.text);
    }
    return cc_buffer_append(out, cc_buffer_bytes(&report), err);
}

bool cc_collect_binding(const cc_collect_options *options, const cc_collected *evidence,
                        cc_launch_binding *out, cc_error *err) {
    /* A TDREPORT never leaves the guest, so it needs no nonce. */
    static const uint8_t no_data[CC_COLLECT_DATA_SIZE];
    cc_collect_tee tee = evidence->tee;
    bool snp = tee == CC_COLLECT_SNP;
    CC_AUTO(cc_buffer) tdreport = {0};
    cc_bytes field;
    if ((!snp && !cc_collect_tdreport(options, no_data, &tdreport, err)) ||
        !cc_read_at(cc_buffer_bytes(snp ? &evidence->bytes : &tdreport), "launch binding",
                    snp ? SNP_HOST_DATA_AT : TDREPORT_MRCONFIGID_AT,
                    snp ? SNP_HOST_DATA_SIZE : TDREPORT_MRCONFIGID_SIZE, &field, err)) {
        return false;
    }
    *out = (cc_launch_binding){.tee = tee, .len = field.len};
    memcpy(out->bytes, field.data, field.len);
    return true;
}
