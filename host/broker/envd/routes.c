#include "host/broker/api/route.h"

const cc_route cc_envd_routes[] = {{0}};
