/* Any text splits into statements that lie within it, and no value gets into a translation. */
#include "host/broker/state/sql.h"

#include <string.h>

#include "tests/fuzz/fuzz.h"

#define VALUE "\xc3\xa9"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    CC_AUTO_FREE char *text = strndup((const char *)data, size);
    CC_AUTO(json_t) *parameters = json_pack("[s i n b]", VALUE, 1, true);
    for (cc_bytes rest = cc_bytes_of_text(text), statement; cc_sql_split(&rest, &statement);) {
        if (statement.data + statement.len > rest.data) {
            abort();
        }
    }
    cc_error err;
    CC_AUTO(cc_buffer) translated = {0};
    size_t count = 0;
    if (cc_sql_for_postgres(text, parameters, &translated, &count, &err) &&
        (count > json_array_size(parameters) ||
         (strchr(text, VALUE[0]) == NULL && strstr(cc_buffer_text(&translated), VALUE) != NULL))) {
        abort();
    }
    return 0;
}
