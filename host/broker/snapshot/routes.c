#include "host/broker/api/route.h"

const cc_route cc_snapshot_routes[] = {{0}};
