#include "host/broker/api/route.h"

static bool forward(cc_exchange *exchange, cc_error *err) {
    return CC_REFUSE(exchange, 502, err, "The sandbox is running but port is not open");
}

const cc_route cc_port_route = {"*", "guest port", forward, CC_ACCESS_SANDBOX, CC_BODY_STREAMED};
