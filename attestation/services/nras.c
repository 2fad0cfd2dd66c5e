/* NVIDIA's Remote Attestation Service, API version 4. */
#include "attestation/services/item.h"
#include "attestation/services/retry.h"

/* Without TLS the address is on loopback, and a proxy would take the request off this machine. */
static bool is_direct(const cc_services *services) {
    return !services->nras.tls;
}

const char *cc_nras_url(const cc_services *services) {
    return services->nras.text;
}

bool cc_nras_wanted(const cc_services *services) {
    return services->nras_named && !services->offline;
}

bool cc_nras_keys(cc_services *services, cc_reply_check check, cc_fetched *out, cc_error *err) {
    cc_item item = {
        .what = "the NRAS key set",
        .file = "nvidia-nras-keys.json",
        .direct = is_direct(services),
        .refresh_s = CC_HOUR_S,
        .max_age_s = CC_DAY_S,
    };
    CC_ITEM_SET(item.url, "%s/.well-known/jwks.json", services->nras.text);
    return cc_item_get(services, &item, check, out, err);
}

bool cc_nras_attest_gpu(cc_services *services, cc_bytes request, cc_buffer *out, cc_error *err) {
    if (services->offline) {
        return CC_FAIL(err, CC_ERR_NOT_FOUND, "NRAS cannot be asked offline");
    }
    char url[CC_HTTP_URL_MAX + 16];
    CC_ITEM_SET(url, "%s/v4/attest/gpu", services->nras.text);
    const cc_buffer *authorization = &services->nras_authorization;
    cc_http_request post = {
        .url = url,
        .proxy = is_direct(services) ? "" : services->proxy,
        .ca_file = services->ca_file,
        .header = authorization->len > 0 ? cc_buffer_text(authorization) : NULL,
        .json = request,
    };
    CC_AUTO(cc_http_response) response = {0};
    if (cc_retry_send(&post, CC_RETRY_TRIES, cc_deadline_in(services->timeout_ms), &response,
                      err)) {
        return cc_buffer_append(out, cc_buffer_bytes(&response.body), err);
    }
    if (response.status == 400) {
        return CC_FAIL(err, CC_ERR_UNTRUSTED, "NRAS refused the evidence: %.300s",
                       cc_buffer_text(&response.body));
    }
    if (response.status == 401 || response.status == 403) {
        cc_error_set(err, err->code, "%s; set CC_NRAS_KEY to an NVIDIA service key", err->message);
    }
    return CC_FAIL_CONTEXT(err, "cannot get an appraisal from %s", url);
}
