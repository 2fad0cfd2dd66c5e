#include <string.h>

#include "attestation/core/encoding.h"
#include "attestation/core/verifier.h"

#define PARTS_SIZE_MAX (2 * CC_INPUT_MAX)

bool cc_request_new(const void *evidence, size_t len, cc_request **out, cc_error *err) {
    if (len > CC_INPUT_MAX) {
        return CC_FAIL(err, CC_ERR_LIMIT, "evidence of %zu bytes is over the limit of %zu", len,
                       CC_INPUT_MAX);
    }
    CC_AUTO(cc_request) *request = calloc(1, sizeof *request);
    if (request == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    if (!cc_buffer_append(&request->evidence, (cc_bytes){evidence, len}, err) ||
        !cc_pool_new(&request->collateral, err) || !cc_pool_new(&request->enclosed, err) ||
        !cc_pool_new(&request->roots, err)) {
        return false;
    }
    *out = CC_MOVE(request);
    return true;
}

void cc_request_free(cc_request *request) {
    if (request == NULL) {
        return;
    }
    for (size_t i = 0; i < request->part_count; i++) {
        free(request->parts[i].name);
        cc_buffer_drop(&request->parts[i].contents);
    }
    cc_buffer_drop(&request->evidence);
    cc_pool_free(request->collateral);
    cc_pool_free(request->enclosed);
    cc_pool_free(request->roots);
    free(request);
}

bool cc_request_add_part(cc_request *request, const char *name, const void *data, size_t len,
                         cc_error *err) {
    size_t total = 0;
    for (size_t i = 0; i < request->part_count; i++) {
        if (strcmp(request->parts[i].name, name) == 0) {
            return CC_FAIL(err, CC_ERR_USAGE, "the evidence already has a part named %s", name);
        }
        total += request->parts[i].contents.len;
    }
    if (request->part_count == CC_PARTS_MAX || len > CC_INPUT_MAX || total + len > PARTS_SIZE_MAX) {
        return CC_FAIL(err, CC_ERR_LIMIT,
                       "evidence may have %d parts, of %zu MiB each and %zu MiB in all",
                       CC_PARTS_MAX, CC_INPUT_MAX >> 20, PARTS_SIZE_MAX >> 20);
    }
    CC_AUTO_FREE char *own_name = strdup(name);
    CC_AUTO(cc_buffer) contents = {0};
    if (own_name == NULL || !cc_buffer_append(&contents, (cc_bytes){data, len}, err)) {
        return CC_FAIL_MEMORY(err);
    }
    request->parts[request->part_count++] = (cc_part){CC_MOVE(own_name), cc_buffer_move(&contents)};
    return true;
}

bool cc_request_add_collateral(cc_request *request, const void *data, size_t len, cc_error *err) {
    return cc_pool_add(request->collateral, (cc_bytes){data, len}, err);
}

bool cc_request_add_root(cc_request *request, const void *data, size_t len, cc_error *err) {
    return cc_pool_add_roots(request->roots, (cc_bytes){data, len}, err);
}

bool cc_request_decode(const cc_request *request, cc_decoded *out, cc_error *err) {
    if (!cc_decode_input(cc_buffer_bytes(&request->evidence), &out->bytes, err)) {
        return CC_FAIL_CONTEXT(err, "the evidence");
    }
    cc_bytes bytes = cc_buffer_bytes(&out->bytes);
    if (cc_looks_like_json(bytes) && !cc_json_parse(bytes, "the evidence", &out->document, err)) {
        return false;
    }
    json_t *inner = json_object_get(out->document, "evidence");
    out->evidence = (cc_evidence){bytes, json_is_object(inner) ? inner : out->document,
                                  request->parts, request->part_count};
    return true;
}

void cc_decoded_drop(cc_decoded *decoded) {
    cc_buffer_drop(&decoded->bytes);
    json_decref(decoded->document);
}

bool cc_evidence_part(const cc_evidence *evidence, const char *name, cc_bytes *out) {
    for (size_t i = 0; i < evidence->part_count; i++) {
        if (strcmp(evidence->parts[i].name, name) == 0) {
            *out = cc_buffer_bytes(&evidence->parts[i].contents);
            return true;
        }
    }
    return false;
}
