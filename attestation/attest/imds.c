#include "attestation/attest/imds.h"

#include "attestation/services/retry.h"
#include "common/base64.h"
#include "common/json.h"

#define TIMEOUT_MS 30000

static bool ask(const cc_base_url *imds, const char *path, cc_bytes json, json_t **out,
                cc_error *err) {
    CC_AUTO(cc_buffer) url = {0};
    if (!cc_buffer_printf(&url, err, "%s%s", imds->text, path)) {
        return false;
    }
    /* The service refuses requests that lack this header or come through a proxy. */
    cc_http_request request = {
        .url = cc_buffer_text(&url), .proxy = "", .header = "Metadata: true", .json = json};
    CC_AUTO(cc_http_response) response = {0};
    return cc_retry_send(&request, CC_RETRY_TRIES, cc_deadline_in(TIMEOUT_MS), &response, err) &&
           cc_json_parse(cc_buffer_bytes(&response.body), "the reply", out, err);
}

static bool fail_service(const cc_base_url *imds, const char *what, cc_error *err) {
    return CC_FAIL(err, CC_ERR_UNAVAILABLE, "cannot get %s from Azure's metadata service at %s: %s",
                   what, imds->text, err->message);
}

bool cc_imds_vcek(const cc_base_url *imds, cc_buffer *out, cc_error *err) {
    CC_AUTO(json_t) *reply = NULL;
    const char *vcek = NULL;
    const char *chain = "";
    if (!ask(imds, "/metadata/THIM/amd/certification", (cc_bytes){0}, &reply, err) ||
        !cc_json_unpack(reply, "the reply", err, "{s:s, s?s}", "vcekCert", &vcek,
                        "certificateChain", &chain)) {
        return fail_service(imds, "the VCEK", err);
    }
    return cc_buffer_printf(out, err, "%s\n%s", vcek, chain);
}

bool cc_imds_td_quote(const cc_base_url *imds, cc_bytes tdreport,
                      const uint8_t report_data[CC_COLLECT_DATA_SIZE], cc_buffer *out,
                      cc_error *err) {
    CC_AUTO(cc_buffer) encoded = {0};
    CC_AUTO(cc_buffer) body = {0};
    if (!cc_base64url_encode(tdreport, &encoded, err) ||
        !cc_buffer_printf(&body, err, "{\"report\":\"%s\"}", cc_buffer_text(&encoded))) {
        return false;
    }
    CC_AUTO(json_t) *reply = NULL;
    const char *quote = NULL;
    return (ask(imds, "/acc/tdquote", cc_buffer_bytes(&body), &reply, err) &&
            cc_json_unpack(reply, "the reply", err, "{s:s}", "quote", &quote) &&
            cc_base64_decode(cc_bytes_of_text(quote), "the quote", out, err) &&
            cc_collect_check_quote(cc_buffer_bytes(out), report_data, err)) ||
           fail_service(imds, "a TD quote", err);
}
