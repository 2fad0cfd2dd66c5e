#include "host/cli/json_file.h"

#include <string.h>

#include "common/file.h"
#include "common/io.h"

#define FILE_MAX ((size_t)1 << 20)

bool cc_json_file_read(const char *path, json_t **out, cc_error *err) {
    CC_AUTO(cc_buffer) text = {0};
    bool is_input = strcmp(path, "-") == 0;
    return ((is_input ? cc_io_read_all(STDIN_FILENO, FILE_MAX, CC_NEVER, &text, err)
                      : cc_file_read(path, FILE_MAX, &text, err)) &&
            cc_json_parse(cc_buffer_bytes(&text), is_input ? "standard input" : path, out, err)) ||
           CC_FAIL(err, CC_ERR_USAGE, "%s", err->message);
}
