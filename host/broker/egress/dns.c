#include "host/broker/egress/dns.h"

#include <ctype.h>

/* RFC 1035, 4.1.1. */
#define HEADER_SIZE 12
#define RESPONSE 0x8000
#define OPCODE 0x7800
#define RECURSION 0x0180 /* Desired and available. */
#define LABEL_MAX 63
#define CLASS_INTERNET 1
#define QUESTION_NAME (0xc000 | HEADER_SIZE) /* A pointer to it (4.1.4). */
#define TTL_S 60

static bool read_name(cc_bytes *in, char out[CC_HOST_SIZE], cc_error *err) {
    size_t len = 0;
    for (;;) {
        uint8_t size = 0;
        cc_bytes label;
        if (!cc_read_u8(in, "a label's length", &size, err)) {
            return false;
        }
        if (size == 0) {
            out[len] = '\0';
            return true;
        }
        if (size > LABEL_MAX || len + (len > 0) + size >= CC_HOST_SIZE) {
            return CC_FAIL(err, CC_ERR_MALFORMED, "the name is compressed or too long");
        }
        if (!cc_read_bytes(in, "a label", size, &label, err)) {
            return false;
        }
        if (len > 0) {
            out[len++] = '.';
        }
        for (size_t i = 0; i < label.len; i++) {
            uint8_t byte = label.data[i];
            out[len++] = (char)(isalnum(byte) || byte == '-' || byte == '_' ? byte : '?');
        }
    }
}

bool cc_dns_query_parse(cc_bytes message, cc_dns_query *out, cc_error *err) {
    cc_dns_query query = {0};
    uint16_t flags = 0;
    uint16_t questions = 0;
    uint16_t class = 0;
    if (!cc_read_be16(&message, "the id", &query.id, err) ||
        !cc_read_be16(&message, "the flags", &flags, err) ||
        !cc_read_be16(&message, "the number of questions", &questions, err) ||
        !cc_read_skip(&message, "the numbers of records", 6, err)) {
        return false;
    }
    query.question = message;
    if (!read_name(&message, query.name, err) ||
        !cc_read_be16(&message, "the type", &query.type, err) ||
        !cc_read_be16(&message, "the class", &class, err)) {
        return false;
    }
    if ((flags & (RESPONSE | OPCODE)) != 0 || questions != 1 || class != CLASS_INTERNET) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "not a standard query with one question");
    }
    query.question.len -= message.len;
    *out = query;
    return true;
}

bool cc_dns_reply(const cc_dns_query *query, cc_dns_status status, uint32_t address, cc_buffer *out,
                  cc_error *err) {
    uint8_t header[HEADER_SIZE] = {0};
    cc_store_be(header, 2, query->id);
    cc_store_be(header + 2, 2, RESPONSE | RECURSION | status);
    cc_store_be(header + 4, 2, 1);
    cc_store_be(header + 6, 2, address != 0);
    uint8_t record[16];
    cc_store_be(record, 2, QUESTION_NAME);
    cc_store_be(record + 2, 2, CC_DNS_TYPE_A);
    cc_store_be(record + 4, 2, CLASS_INTERNET);
    cc_store_be(record + 6, 4, TTL_S);
    cc_store_be(record + 10, 2, sizeof address);
    cc_store_be(record + 12, 4, address);
    return cc_buffer_append(out, CC_BYTES_OF(header), err) &&
           cc_buffer_append(out, query->question, err) &&
           (address == 0 || cc_buffer_append(out, CC_BYTES_OF(record), err));
}
