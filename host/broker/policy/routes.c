#include "host/broker/api/route.h"

const cc_route cc_policy_routes[] = {{0}};
