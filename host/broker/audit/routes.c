#include "host/broker/api/route.h"

const cc_route cc_audit_routes[] = {{0}};
