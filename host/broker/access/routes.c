#include "host/broker/api/route.h"

const cc_route cc_access_routes[] = {{0}};
