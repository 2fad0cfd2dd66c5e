#include "host/broker/access/approver.h"

#include "common/cleanup.h"

/* None of these may start or enter a sandbox, or give out a token or a secret: a key that was of
 * use to an agent loop would end up in one. */
static const char *const routes[][2] = {
    {"GET", "/whoami"},
    {"GET", "/openapi.json"},
    {"GET", "/api-keys"},
    {"POST", "/api-keys"},
    {"DELETE", "/api-keys/*"},

    {"GET", "/v2/sandboxes"},
    {"DELETE", "/sandboxes/*"},
    {"GET", "/sandboxes/*/attestation"},

    {"GET", "/audit"},
    {"GET", "/receipts/*"},
    {"GET", "/broker/key"},

    {"POST", "/policies/explain"},
    {"GET", "/policies/grants"},
    {"DELETE", "/policies/grants/*"},
    {"POST", "/policies/users/*/grants"},
    {"POST", "/sandboxes/*/grants"},

    {"GET", "/approvals"},
    {"GET", "/approvals/*"},
    {"POST", "/approvals/*/approve"},
    {"POST", "/approvals/*/deny"},
    {"GET", "/webhooks"},
    {"POST", "/webhooks"},
    {"DELETE", "/webhooks/*"},

    {"GET", "/stops"},
    {"POST", "/stops"},
    {"DELETE", "/stops/*"},
    {"POST", "/console/links"},
};

bool cc_approver_check(const cc_caller *caller, const char *deed, cc_error *err) {
    return caller->local || caller->approver ||
           CC_FAIL(err, CC_ERR_UNTRUSTED,
                   "only a person may %s: use an approver key (`cc-sandbox key create --approver`)",
                   deed);
}

bool cc_approver_refuse(const cc_caller *caller, cc_error *err) {
    return !caller->approver ||
           CC_FAIL(err, CC_ERR_UNTRUSTED,
                   "an approver key only watches, decides and stops: use an ordinary key for this");
}

bool cc_approver_check_route(const cc_caller *caller, const char *method, const char *pattern,
                             cc_error *err) {
    for (size_t i = 0; caller->approver && i < CC_COUNT(routes); i++) {
        if (strcmp(routes[i][0], method) == 0 && strcmp(routes[i][1], pattern) == 0) {
            return true;
        }
    }
    return cc_approver_refuse(caller, err);
}
