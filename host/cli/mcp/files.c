/* The tools for a sandbox's files. None of them touches a file of this machine. */
#include <string.h>

#include "common/base64.h"
#include "host/cli/mcp/owned.h"
#include "host/cli/transfer.h"

#define TEXT_MAX ((size_t)64 << 10)
#define BINARY_MAX ((size_t)1 << 20)
#define DEFAULT_LINES 2000
#define DEPTH_MAX 8
#define ENTRIES_MAX 1000

typedef struct {
    const char *sandbox;
    const char *named; /* As the call has it. */
    cc_buffer path;
    cc_session session;
    cc_remote remote;
    cc_buffer contents;
} file;

static void file_drop(file *self) {
    cc_buffer_drop(&self->path);
    cc_buffer_drop(&self->contents);
    cc_session_drop(&self->session);
}

static bool file_open(file *self, cc_call *call, cc_error *err) {
    self->remote.session = &self->session;
    return cc_call_path(call, self->named, &self->path, err) &&
           cc_call_enter(call, self->sandbox, &self->session, err);
}

static bool file_read(file *self, cc_error *err) {
    return cc_transfer_read(&self->remote, cc_buffer_text(&self->path), &self->contents, err) ||
           (err->code == CC_ERR_LIMIT &&
            CC_FAIL(err, CC_ERR_LIMIT, "the file is too large for this tool: use run_command"));
}

static bool read_encoding(const char *name, bool *is_base64, cc_error *err) {
    *is_base64 = strcmp(name, "base64") == 0;
    return *is_base64 || strcmp(name, "utf-8") == 0 ||
           CC_FAIL(err, CC_ERR_USAGE, "encoding is utf-8 or base64");
}

static bool check_text(const cc_buffer *contents, cc_error *err) {
    CC_AUTO(json_t) *text = json_string(cc_buffer_text(contents));
    return (text != NULL && json_string_length(text) == contents->len) ||
           CC_FAIL(err, CC_ERR_USAGE, "the file is not UTF-8 text: read it with encoding base64");
}

static const char *next_line(const char *text) {
    const char *end = strchrnul(text, '\n');
    return end + (*end == '\n');
}

/* Whole lines; but if the first is too long, whole characters. */
static bool say_lines(cc_call *call, const char *text, json_int_t first, json_int_t count,
                      cc_error *err) {
    for (json_int_t line = 1; line < first && *text != '\0'; line++) {
        text = next_line(text);
    }
    const char *end = text;
    json_int_t shown = 0;
    for (; shown < count && *end != '\0' && (size_t)(next_line(end) - text) <= TEXT_MAX; shown++) {
        end = next_line(end);
    }
    bool is_cut = shown == 0 && *text != '\0';
    for (end = is_cut ? text + TEXT_MAX : end; ((unsigned char)*end & 0xC0) == 0x80;) {
        end--;
    }
    return cc_call_say(call, err, "%.*s", (int)(end - text), text) &&
           (*end == '\0' || cc_call_say(call, err, "[%sfor more, give offset %lld]",
                                        is_cut ? "the line is cut; " : "", first + shown + is_cut));
}

static bool say_base64(cc_call *call, const cc_buffer *contents, cc_error *err) {
    CC_AUTO(cc_buffer) encoded = {0};
    return (contents->len <= BINARY_MAX ||
            CC_FAIL(err, CC_ERR_LIMIT, "at most %zu bytes are read in base64", BINARY_MAX)) &&
           cc_base64_encode(cc_buffer_bytes(contents), &encoded, err) &&
           cc_call_say(call, err, "%s", cc_buffer_text(&encoded));
}

bool cc_call_read_file(cc_call *call, cc_error *err) {
    CC_AUTO(file) self = {0};
    const char *encoding = "utf-8";
    bool is_base64 = false;
    json_int_t offset = 1;
    json_int_t limit = DEFAULT_LINES;
    return cc_json_unpack(call->arguments, "the arguments", err, "{s?s, s:s, s?s, s?I, s?I !}",
                          "sandbox", &self.sandbox, "path", &self.named, "encoding", &encoding,
                          "offset", &offset, "limit", &limit) &&
           read_encoding(encoding, &is_base64, err) &&
           ((offset > 0 && limit > 0) ||
            CC_FAIL(err, CC_ERR_USAGE, "offset and limit are at least 1")) &&
           file_open(&self, call, err) && file_read(&self, err) &&
           (is_base64 ? say_base64(call, &self.contents, err)
                      : check_text(&self.contents, err) &&
                            say_lines(call, cc_buffer_text(&self.contents), offset, limit, err));
}

/* Once begun it is not cancelled, as that would leave part of a file. */
static bool file_write(file *self, cc_call *call, cc_bytes contents, cc_error *err) {
    self->session.give_up = 0;
    cc_client_free(CC_MOVE(self->session.client));
    return cc_session_client(&self->session, &self->session.client, err) &&
           cc_transfer_write(&self->remote, cc_buffer_text(&self->path), contents, err) &&
           cc_call_say(call, err, "wrote %zu bytes to %s", contents.len, self->named);
}

bool cc_call_write_file(cc_call *call, cc_error *err) {
    CC_AUTO(file) self = {0};
    const char *encoding = "utf-8";
    const char *content = NULL;
    bool is_base64 = false;
    return cc_json_unpack(call->arguments, "the arguments", err, "{s?s, s:s, s:s, s?s !}",
                          "sandbox", &self.sandbox, "path", &self.named, "content", &content,
                          "encoding", &encoding) &&
           read_encoding(encoding, &is_base64, err) &&
           (!is_base64 ||
            cc_base64_decode(cc_bytes_of_text(content), "content", &self.contents, err)) &&
           file_open(&self, call, err) &&
           file_write(&self, call,
                      is_base64 ? cc_buffer_bytes(&self.contents) : cc_bytes_of_text(content), err);
}

static bool replace(const char *text, const char *old, const char *new, bool all, cc_buffer *out,
                    cc_error *err) {
    const char *found = old[0] == '\0' ? NULL : strstr(text, old);
    if (found == NULL) {
        return CC_FAIL(err, CC_ERR_USAGE, "old_text is not in the file");
    }
    if (!all && strstr(found + 1, old) != NULL) {
        return CC_FAIL(err, CC_ERR_USAGE,
                       "old_text is there more than once: give more of it, or set replace_all");
    }
    for (; found != NULL; found = strstr(text, old)) {
        if (!cc_collect_body(out, (cc_bytes){(const uint8_t *)text, (size_t)(found - text)}, err) ||
            !cc_collect_body(out, cc_bytes_of_text(new), err)) {
            return CC_FAIL(err, CC_ERR_LIMIT, "the file would be too large for this tool");
        }
        text = found + strlen(old);
    }
    return cc_buffer_append(out, cc_bytes_of_text(text), err);
}

static bool edit(cc_call *call, file *self, const char *old, const char *new, bool all,
                 cc_error *err) {
    CC_AUTO(cc_buffer) edited = {0};
    return file_read(self, err) && check_text(&self->contents, err) &&
           replace(cc_buffer_text(&self->contents), old, new, all, &edited, err) &&
           file_write(self, call, cc_buffer_bytes(&edited), err);
}

bool cc_call_edit_file(cc_call *call, cc_error *err) {
    CC_AUTO(file) self = {0};
    const char *old = NULL;
    const char *new = NULL;
    int all = 0;
    if (!cc_json_unpack(call->arguments, "the arguments", err, "{s?s, s:s, s:s, s:s, s?b !}",
                        "sandbox", &self.sandbox, "path", &self.named, "old_text", &old, "new_text",
                        &new, "replace_all", &all) ||
        !file_open(&self, call, err)) {
        return false;
    }
    (void)pthread_mutex_lock(&call->owned->editing);
    bool edited = edit(call, &self, old, new, all, err);
    (void)pthread_mutex_unlock(&call->owned->editing);
    return edited;
}

static bool add_entry(cc_buffer *lines, const json_t *entry, cc_error *err) {
    const char *target = cc_json_text(entry, "symlinkTarget");
    cc_error line; /* For its cleaning: a name must not pass for another line. */
    cc_error_set(&line, CC_ERR_INTERNAL, "%s %9s %s%s%s", cc_json_text(entry, "permissions"),
                 cc_json_text(entry, "size"), cc_json_text(entry, "path"),
                 target[0] == '\0' ? "" : " -> ", target);
    return cc_buffer_printf(lines, err, "%s\n", line.message);
}

bool cc_call_list_files(cc_call *call, cc_error *err) {
    CC_AUTO(file) self = {.named = "."};
    CC_AUTO(json_t) *reply = NULL;
    json_int_t depth = 1;
    if (!cc_json_unpack(call->arguments, "the arguments", err, "{s?s, s?s, s?I !}", "sandbox",
                        &self.sandbox, "path", &self.named, "depth", &depth) ||
        !((depth >= 1 && depth <= DEPTH_MAX) ||
          CC_FAIL(err, CC_ERR_USAGE, "depth is from 1 to %d", DEPTH_MAX)) ||
        !file_open(&self, call, err) ||
        !cc_client_call(self.session.client, "POST", "/filesystem.Filesystem/ListDir", NULL,
                        json_pack("{s:s, s:I}", "path", cc_buffer_text(&self.path), "depth", depth),
                        &reply, err)) {
        return false;
    }
    const json_t *entries = json_object_get(reply, "entries");
    size_t shown = 0;
    for (; shown < json_array_size(entries) && shown < ENTRIES_MAX && self.contents.len < TEXT_MAX;
         shown++) {
        if (!add_entry(&self.contents, json_array_get(entries, shown), err)) {
            return false;
        }
    }
    size_t more = json_array_size(entries) - shown;
    return cc_call_say(call, err, "%s", shown == 0 ? "[empty]" : cc_buffer_text(&self.contents)) &&
           (more == 0 || cc_call_say(call, err, "[%zu more are left out]", more));
}
