#include "host/cli/query.h"

#include <curl/curl.h>
#include <string.h>

bool cc_query_add(cc_buffer *path, const char *name, const char *value, cc_error *err) {
    if (value == NULL) {
        return true;
    }
    char *escaped = curl_easy_escape(NULL, value, 0);
    char separator = strchr(cc_buffer_text(path), '?') == NULL ? '?' : '&';
    bool added = escaped == NULL ? CC_FAIL_MEMORY(err)
                                 : cc_buffer_printf(path, err, "%c%s=%s", separator, name, escaped);
    curl_free(escaped);
    return added;
}
