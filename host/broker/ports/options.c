#include "host/broker/ports/options.h"

#include <string.h>

#define HTTPS_PORTS_MAX 128
#define MASK_MAX 255
#define HOST_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789.-_:[]"

bool cc_port_masked_host(const json_t *network, unsigned port, cc_buffer *out, cc_error *err) {
    cc_bytes rest = cc_bytes_of_text(cc_json_text(network, "maskRequestHost"));
    while (rest.len > 0) {
        cc_bytes letter;
        if (!(cc_bytes_take_prefix(&rest, cc_bytes_of_text("${PORT}"))
                  ? cc_buffer_printf(out, err, "%u", port)
                  : cc_read_bytes(&rest, "the mask", 1, &letter, err) &&
                        cc_buffer_append(out, letter, err))) {
            return false;
        }
    }
    return true;
}

static bool check_mask(const json_t *network, cc_error *err) {
    const json_t *mask = json_object_get(network, "maskRequestHost");
    CC_AUTO(cc_buffer) host = {0};
    return mask == NULL || json_is_null(mask) ||
           (json_is_string(mask) && json_string_length(mask) <= MASK_MAX &&
            cc_port_masked_host(network, 1, &host, err) &&
            strspn(cc_buffer_text(&host), HOST_LETTERS) == host.len) ||
           CC_FAIL(err, CC_ERR_USAGE,
                   "network.maskRequestHost is a host, such as localhost:${PORT}");
}

bool cc_port_options_check(const json_t *network, cc_error *err) {
    const json_t *ports = json_object_get(network, "httpsPorts");
    bool valid = ports == NULL || json_is_null(ports) ||
                 (json_is_array(ports) && json_array_size(ports) <= HTTPS_PORTS_MAX);
    for (size_t i = 0; valid && i < json_array_size(ports); i++) {
        json_int_t port = json_integer_value(json_array_get(ports, i));
        valid = port >= 1 && port <= UINT16_MAX;
    }
    return valid ? check_mask(network, err)
                 : CC_FAIL(err, CC_ERR_USAGE, "network.httpsPorts is a list of at most %d ports",
                           HTTPS_PORTS_MAX);
}

bool cc_port_speaks_tls(const json_t *network, unsigned port) {
    const json_t *ports = json_object_get(network, "httpsPorts");
    for (size_t i = 0; i < json_array_size(ports); i++) {
        if (json_integer_value(json_array_get(ports, i)) == port) {
            return true;
        }
    }
    return false;
}
