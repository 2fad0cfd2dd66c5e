#include "host/broker/egress/lookup.h"

#include "host/broker/audit/audit.h"
#include "host/broker/egress/addresses.h"
#include "host/broker/egress/dns.h"
#include "host/broker/policy/address.h"
#include "host/broker/secrets/use.h"

#define MINUTE_MS 60000

void cc_lookups_drop(cc_lookups *lookups) {
    json_decref(CC_MOVE(lookups->recent));
}

/* A name with a released secret in it gets no address, which would put the secret in a table. */
static bool look_up(const cc_egress_session *session, const char *name, uint32_t *address,
                    cc_error *err) {
    const cc_state *state = &session->broker->state;
    CC_AUTO(cc_grants) *grants = NULL;
    CC_AUTO(cc_buffer) shown = {0};
    cc_audit_event event = {.subject = &session->subject,
                            .tool = "egress.lookup",
                            .decision = CC_DECISION_ALLOW,
                            .effect = CC_EFFECT_READ,
                            .arguments = cc_bytes_of_text(name)};
    if (!cc_grants_load(session->broker, &session->subject, &grants, err) ||
        !cc_grants_scrub(grants, name, &shown, &event.redacted, err)) {
        return false;
    }
    char host[CC_HOST_SIZE];
    cc_address literal;
    bool valid =
        !event.redacted && cc_host_normalise(name, host, err) && !cc_address_parse(host, &literal);
    event.host = valid ? host : cc_buffer_text(&shown);
    CC_AUTO(cc_transaction) transaction = {0};
    return cc_transaction_begin(&transaction, state->database, CC_COMMIT_LAZY, err) &&
           cc_audit_write(state, &event, NULL, err) &&
           (!valid ||
            cc_addresses_assign(state->database, session->subject.sandbox, host, address, err)) &&
           cc_transaction_commit(&transaction, err);
}

static bool refuse_flood(cc_lookups *lookups, const cc_egress_session *session, cc_error *err) {
    cc_error_set(err, CC_ERR_LIMIT, "more than %d names were looked up in a minute; the rest fail",
                 CC_LOOKUPS_PER_MINUTE);
    if (lookups->exceeded) {
        return false;
    }
    lookups->exceeded = true;
    return cc_audit_deny(&session->broker->state,
                         &(cc_audit_event){.subject = &session->subject, .tool = "egress.lookup"},
                         err);
}

static bool find(cc_lookups *lookups, const cc_egress_session *session, const char *name,
                 uint32_t *address, cc_error *err) {
    if (lookups->recent == NULL || cc_deadline_left_ms(lookups->minute) == 0) {
        cc_lookups_drop(lookups);
        *lookups = (cc_lookups){.recent = json_object(), .minute = cc_deadline_in(MINUTE_MS)};
    }
    const json_t *known = json_object_get(lookups->recent, name);
    if (known != NULL) {
        *address = (uint32_t)json_integer_value(known);
        return true;
    }
    if (json_object_size(lookups->recent) >= CC_LOOKUPS_PER_MINUTE) {
        return refuse_flood(lookups, session, err);
    }
    return look_up(session, name, address, err) &&
           (json_object_set_new(lookups->recent, name, json_integer(*address)) == 0 ||
            CC_FAIL_MEMORY(err));
}

bool cc_lookups_answer(cc_lookups *lookups, const cc_egress_session *session, cc_bytes message,
                       cc_buffer *reply, cc_error *err) {
    cc_dns_query query;
    uint32_t address = 0;
    if (!cc_dns_query_parse(message, &query, err)) {
        return false;
    }
    if (!find(lookups, session, query.name, &address, err)) {
        return cc_dns_reply(&query, CC_DNS_FAILURE, 0, reply, err);
    }
    return cc_dns_reply(&query, address == 0 ? CC_DNS_NO_SUCH_NAME : CC_DNS_OK,
                        query.type == CC_DNS_TYPE_A ? address : 0, reply, err);
}
