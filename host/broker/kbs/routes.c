#include "host/broker/api/route.h"

const cc_route cc_kbs_routes[] = {{0}};
