#include "host/broker/api/route.h"

const cc_route cc_image_routes[] = {{0}};
