/* A receipt's path does not start with /sandboxes: it needs neither the sandbox nor its owner. */
#include "host/broker/api/route.h"
#include "host/broker/receipts/issue.h"

static bool send_piece(void *context, cc_bytes piece, cc_error *err) {
    cc_exchange *exchange = context;
    return (exchange->reply.progress != CC_REPLY_UNSENT ||
            cc_reply_begin(exchange, 200, "application/x-ndjson", CC_LENGTH_UNKNOWN, err)) &&
           cc_reply_write(exchange, piece, err);
}

static bool receipt(cc_exchange *exchange, cc_error *err) {
    if (cc_receipt_issue(&exchange->broker->state, &exchange->caller, exchange->name, send_piece,
                         exchange, err)) {
        return cc_reply_end(exchange, err);
    }
    if (exchange->reply.progress != CC_REPLY_UNSENT) {
        cc_broker_log("sandbox %s: its receipt was cut off: %s", exchange->name, err->message);
    }
    return false;
}

static bool key(cc_exchange *exchange, cc_error *err) {
    return cc_reply_json(exchange, 200,
                         json_pack("{s:s, s:o}", "algorithm", "Ed25519", "key",
                                   cc_json_hex(CC_BYTES_OF(exchange->broker->ca))),
                         err);
}

const cc_route cc_receipt_routes[] = {
    {"GET", "/receipts/*", receipt, CC_ACCESS_MEMBER, CC_BODY_BUFFERED},
    {"GET", "/broker/key", key, CC_ACCESS_MEMBER, CC_BODY_BUFFERED},
    {0},
};
