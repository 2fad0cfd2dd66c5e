#include "host/broker/sandbox/takeover.h"

cc_stray cc_takeover_meet(const cc_broker *broker, const uint8_t credential_sha256[32]) {
    (void)broker;
    (void)credential_sha256;
    return CC_STRAY_UNWANTED;
}
