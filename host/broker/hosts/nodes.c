#include "host/broker/hosts/nodes.h"

#include <string.h>

#include "common/json_match.h"
#include "common/text.h"

#define PAGE_SIZE 100

bool cc_host_set(cc_host *host, const char *id, const char *name) {
    if (!cc_nomad_is_word(id) || strlen(id) >= sizeof host->id) {
        return false;
    }
    CC_TEXT_COPY(host->id, id);
    CC_TEXT_COPY(host->name, name);
    cc_text_clean(host->name);
    return true;
}

static json_t *describe(const json_t *node, const cc_host *host) {
    char address[64];
    CC_TEXT_COPY(address, cc_json_text(node, "Address"));
    cc_text_clean(address);
    const json_t *status = json_object_get(node, "Status");
    return json_pack("{s:s, s:s, s:s, s:s, s:b}", "hostID", host->id, "name", host->name, "address",
                     address, "status",
                     cc_json_is(status, "ready")          ? "ready"
                     : cc_json_is(status, "initializing") ? "starting"
                                                          : "lost",
                     "eligible",
                     cc_json_is(json_object_get(node, "SchedulingEligibility"), "eligible"));
}

/* Nodes come in the order of their ids, and a page begins at the id that is its token. */
bool cc_nodes_list(const cc_nomad *nomad, json_t **out, cc_error *err) {
    CC_AUTO(json_t) *list = json_array();
    cc_host last = {0};
    for (size_t pages = 0; pages < CC_NODES_MAX / PAGE_SIZE; pages++) {
        CC_AUTO(json_t) *page = NULL;
        if (!cc_nomad_call(nomad, "GET", NULL, &page, err, "nodes?per_page=%d&next_token=%s",
                           PAGE_SIZE + 1, last.id)) {
            return false;
        }
        for (size_t i = 0; i < json_array_size(page); i++) {
            const json_t *node = json_array_get(page, i);
            const char *id = cc_json_text(node, "ID");
            if (strcmp(id, last.id) != 0 && cc_host_set(&last, id, cc_json_text(node, "Name")) &&
                json_array_append_new(list, describe(node, &last)) != 0) {
                return CC_FAIL_MEMORY(err);
            }
        }
        if (json_array_size(page) <= PAGE_SIZE) {
            break;
        }
    }
    *out = CC_MOVE(list);
    return true;
}

static bool find_by_name(const cc_nomad *nomad, const char *name, cc_host *out, cc_error *err) {
    CC_AUTO(json_t) *nodes = NULL;
    if (!cc_nodes_list(nomad, &nodes, err)) {
        return false;
    }
    size_t found = 0;
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        found += strcmp(cc_json_text(node, "name"), name) == 0 &&
                 cc_host_set(out, cc_json_text(node, "hostID"), name);
    }
    if (found > 1) {
        return CC_FAIL(err, CC_ERR_CONFLICT,
                       "%zu hosts call themselves %s: give an id from `cc-sandbox host ls`", found,
                       name);
    }
    return found == 1 ||
           CC_FAIL(err, CC_ERR_NOT_FOUND, "there is no host %s: see `cc-sandbox host ls`", name);
}

/* The id comes first, or a host could shield another by taking that one's id as its name. Nor can
 * one shield itself: it chooses the case of its id, and can make its description too large to read.
 */
bool cc_nodes_find(const cc_nomad *nomad, const char *text, cc_host *out, cc_error *err) {
    CC_AUTO(json_t) *nodes = NULL;
    bool like_id = strlen(text) == strlen("01234567-89ab-cdef-0123-456789abcdef") &&
                   strspn(text, "0123456789abcdefABCDEF-") == strlen(text);
    if (like_id && !cc_nomad_call(nomad, "GET", NULL, &nodes, err, "nodes?prefix=%s", text)) {
        return cc_host_set(out, text, "?");
    }
    const json_t *node = json_array_get(nodes, 0);
    return cc_host_set(out, cc_json_text(node, "ID"), cc_json_text(node, "Name")) ||
           find_by_name(nomad, text, out, err);
}

bool cc_node_set_eligible(const cc_nomad *nomad, const cc_host *host, bool eligible,
                          cc_error *err) {
    CC_AUTO(json_t) *body = NULL;
    return cc_json_pack(&body, err, "{s:s, s:s}", "NodeID", host->id, "Eligibility",
                        eligible ? "eligible" : "ineligible") &&
           cc_nomad_call(nomad, "POST", body, NULL, err, "node/%s/eligibility", host->id);
}
