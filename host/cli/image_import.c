/* An image is always converted here, and uploaded as a squashfs, so that no broker parses one. */
#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "common/io.h"
#include "common/text_trim.h"
#include "host/cli/cli.h"
#include "host/cli/embedded.h"
#include "host/cli/image.h"
#include "host/cli/input.h"
#include "host/image/convert.h"
#include "host/image/description.h"
#include "host/image/registry/pull.h"
#include "host/launcher/janitor.h"

#define PASSWORD_MAX 16384

typedef struct {
    cc_conversion conversion;
    const char *name;
    const char *username;
    bool as_json;
    bool private;
    bool from_registry;
    cc_registry_session registry;
    cc_progress progress;
    cc_buffer default_name;
} import;

static void import_drop(import *self) {
    json_decref(self->conversion.overrides);
    cc_registry_session_drop(&self->registry);
    cc_progress_drop(&self->progress);
    cc_buffer_drop(&self->default_name);
}

static bool parse_size(const char *text, uint64_t *out, cc_error *err) {
    size_t digits = strspn(text, "0123456789");
    int unit = toupper((unsigned char)text[digits]);
    const char *rest = text + digits + (unit != '\0');
    uint64_t count = digits <= 6 ? strtoull(text, NULL, 10) : 0;
    *out = count << (unit == 'G' ? 30 : 20);
    return (*out > 0 && *out <= CC_IMAGE_SIZE_MAX && (unit == 'M' || unit == 'G') &&
            (*rest == '\0' || strcasecmp(rest, "B") == 0 || strcasecmp(rest, "iB") == 0)) ||
           CC_FAIL(err, CC_ERR_USAGE, "--max-size is from 1M to 64G, not \"%.32s\"", text);
}

static bool add_variable(json_t *overrides, const char *text, cc_error *err) {
    const char *sign = strchr(text, '=');
    return (sign != NULL &&
            json_object_setn_new(json_object_get(overrides, "env"), text, (size_t)(sign - text),
                                 json_string(sign + 1)) == 0) ||
           CC_FAIL(err, CC_ERR_USAGE, "--env takes NAME=VALUE, in UTF-8");
}

static bool take_option(import *self, int option, cc_error *err) {
    json_t *overrides = self->conversion.overrides;
    switch (option) {
    case 'e':
        return add_variable(overrides, optarg, err);
    case 'u':
        return cc_set_text(overrides, "user", optarg, "--user", err);
    case 'w':
        return cc_set_text(overrides, "workdir", optarg, "--workdir", err);
    case 'm':
        return parse_size(optarg, &self->conversion.max_size, err);
    case 'n':
        self->name = optarg;
        return true;
    case 'r':
        self->conversion.ref = optarg;
        return true;
    case 'U':
        self->username = optarg;
        return true;
    case 'c':
        self->registry.ca_file = optarg;
        return true;
    case 'p':
        self->registry.plain_http = true;
        return true;
    case 'P':
        self->private = true;
        return true;
    case 'q':
        self->progress.quiet = true;
        return true;
    case 'j':
        self->as_json = true;
        return true;
    default:
        return false;
    }
}

static bool read_arguments(import *self, int argc, char **argv, cc_error *err) {
    static const struct option known[] = {{"env", required_argument, NULL, 'e'},
                                          {"user", required_argument, NULL, 'u'},
                                          {"workdir", required_argument, NULL, 'w'},
                                          {"max-size", required_argument, NULL, 'm'},
                                          {"name", required_argument, NULL, 'n'},
                                          {"ref", required_argument, NULL, 'r'},
                                          {"username", required_argument, NULL, 'U'},
                                          {"ca-file", required_argument, NULL, 'c'},
                                          {"plain-http", no_argument, NULL, 'p'},
                                          {"quiet", no_argument, NULL, 'q'},
                                          {"json", no_argument, NULL, 'j'},
                                          {"private", no_argument, NULL, 'P'},
                                          {0}};
    if (!cc_json_pack(&self->conversion.overrides, err, "{s:{}}", "env")) {
        return false;
    }
    for (int option; (option = cc_next_option(argc, argv, ":e:q", known, err)) != -1;) {
        if (!take_option(self, option, err)) {
            return false;
        }
    }
    if (optind == argc) {
        return CC_FAIL(err, CC_ERR_USAGE, "usage: cc-sandbox image import SOURCE [NAME]");
    }
    self->conversion.source = argv[optind++];
    if (self->name == NULL && optind < argc) {
        self->name = argv[optind++];
    }
    return cc_no_more_words(argc, argv, err);
}

/* The length without an ending such as .tar.gz. */
static size_t stem_len(const char *name) {
    static const char *const endings[] = {".tar", ".tgz", ".tar.gz", ".tar.zst", ".tar.xz"};
    size_t len = strlen(name);
    for (size_t i = 0; i < CC_COUNT(endings); i++) {
        size_t ending_len = strlen(endings[i]);
        if (len > ending_len && strcasecmp(name + len - ending_len, endings[i]) == 0) {
            return len - ending_len;
        }
    }
    return len;
}

/* A mistyped path should not be sent to Docker Hub. */
static bool is_local(const char *source) {
    return strcmp(source, "-") == 0 || access(source, F_OK) == 0 || source[0] == '/' ||
           source[0] == '.' || stem_len(source) != strlen(source);
}

static bool classify_source(import *self, cc_error *err) {
    const char *source = self->conversion.source;
    self->from_registry = !is_local(source);
    if (self->from_registry) {
        const cc_reference *parsed = &self->registry.reference;
        if (!cc_reference_parse(source, &self->registry.reference, err)) {
            return false;
        }
        bool is_latest = strcmp(parsed->tag, "latest") == 0;
        return cc_buffer_printf(&self->default_name, err, "%s%s%s", basename(parsed->repository),
                                is_latest ? "" : ":", is_latest ? "" : parsed->tag);
    }
    if (strcmp(source, "-") == 0) {
        return true;
    }
    CC_AUTO_FREE char *real = realpath(source, NULL);
    if (real == NULL && access(source, F_OK) != 0) { /* A pipe has no real path. */
        return CC_FAIL_ERRNO(err, "cannot open %s", source);
    }
    const char *name = real != NULL ? basename(real) : "";
    return cc_buffer_printf(&self->default_name, err, "%.*s", (int)stem_len(name), name);
}

static bool choose_name(import *self, cc_error *err) {
    if (self->name != NULL) {
        return cc_image_name_check(self->name, err);
    }
    self->name = cc_buffer_text(&self->default_name);
    return cc_image_name_check(self->name, err) || CC_FAIL_CONTEXT(err, "give a --name");
}

static bool read_login(import *self, cc_error *err) {
    CC_AUTO(cc_buffer) input = {0};
    if (!cc_input_secret("the registry's password", PASSWORD_MAX, &input, err)) {
        return false;
    }
    cc_text_trim(&input);
    cc_buffer *pair = &self->registry.login.pair;
    return cc_buffer_printf(pair, err, "%s:", self->username) &&
           cc_buffer_append(pair, cc_buffer_bytes(&input), err);
}

static bool download(import *self, const char *folder, cc_error *err) {
    bool pulled =
        (self->username == NULL || read_login(self, err)) &&
        cc_image_pull(&self->registry, self->conversion.max_size, folder, &self->progress, err);
    cc_registry_session_drop(&self->registry);
    return pulled;
}

typedef struct {
    cc_bytes head;
    int fd;
    uint64_t sent;
    uint64_t size;
    cc_progress *progress;
} upload;

static bool read_upload(void *context, uint8_t *room, size_t size, size_t *got, cc_error *err) {
    upload *self = context;
    if (self->head.len > 0) {
        *got = MIN(size, self->head.len);
        return cc_read_copy(&self->head, "the first line", *got, room, err);
    }
    if (!cc_io_read_some(self->fd, room, size, CC_NEVER, got, err)) {
        return false;
    }
    self->sent += *got;
    cc_progress_bytes(self->progress, "storing", self->sent, self->size);
    return true;
}

static bool send_image(import *self, cc_client *client, const char *path, json_t *config,
                       json_t **image, cc_error *err) {
    struct stat status;
    CC_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) != 0) {
        return CC_FAIL_ERRNO(err, "cannot open %s", path);
    }
    CC_AUTO(json_t) *head = NULL;
    CC_AUTO(cc_buffer) line = {0};
    CC_AUTO(cc_buffer) reply = {0};
    if (!cc_json_pack(&head, err, "{s:s,s:I,s:O,s:b}", "name", self->name, "size",
                      (json_int_t)status.st_size, "config", config, "private", self->private) ||
        !cc_json_dump(head, JSON_COMPACT, &line, err) || !cc_buffer_printf(&line, err, "\n")) {
        return false;
    }
    upload body = {cc_buffer_bytes(&line), fd, 0, (uint64_t)status.st_size, &self->progress};
    cc_http_request request = {.method = "POST",
                               .path = "/images",
                               .type = "application/octet-stream",
                               .source = read_upload,
                               .source_context = &body,
                               .source_size = line.len + body.size};
    return cc_client_send(client, &request, cc_collect_body, &reply, err) &&
           cc_json_parse(cc_buffer_bytes(&reply), "the broker's reply", image, err);
}

static bool convert_and_send(import *self, json_t **image, cc_error *err) {
    CC_AUTO(cc_janitor) work = {0};
    CC_AUTO(json_t) *config = NULL;
    CC_AUTO(cc_client) *client = NULL;
    cc_path parent;
    cc_path layout;
    cc_path output;
    if (!cc_path_cache("imports", &parent, err) ||
        !cc_janitor_make_folder(&work, parent.text, 0700, err) ||
        !cc_path_format(&layout, err, "%s/layout", work.folder.text) ||
        !cc_path_format(&output, err, "%s/image", work.folder.text)) {
        return false;
    }
    cc_conversion conversion = self->conversion;
    conversion.source = self->from_registry ? layout.text : conversion.source;
    conversion.work = work.folder.text;
    conversion.output = output.text;
    if ((self->from_registry && !download(self, layout.text, err)) ||
        !cc_image_convert(&conversion, &self->progress, &config, err)) {
        return CC_FAIL_CONTEXT(err, "cannot import %s", self->conversion.source);
    }
    return cc_embedded_connect(&client, err) &&
           send_image(self, client, output.text, config, image, err);
}

/* Finds a bad login or a broker that is down before the long part. */
static bool check_broker(cc_error *err) {
    CC_AUTO(cc_client) *client = NULL;
    return cc_embedded_connect(&client, err) &&
           cc_client_call(client, "GET", "/images/%s", CC_IMAGE_BUSYBOX, NULL, NULL, err);
}

bool cc_import_image(int argc, char **argv, cc_error *err) {
    CC_AUTO(import) self = {.conversion.max_size = CC_IMAGE_DEFAULT_MAX_SIZE};
    CC_AUTO(json_t) *image = NULL;
    if (!read_arguments(&self, argc, argv, err) || !classify_source(&self, err) ||
        !choose_name(&self, err) || !check_broker(err) || !convert_and_send(&self, &image, err)) {
        return false;
    }
    cc_progress_say(&self.progress, "imported %s; %s", self.name,
                    self.private ? "hosts get only its ciphertext"
                                 : "a host that runs it can read its files (see --private)");
    return self.as_json ? cc_print_json(image, err) : puts(self.name) >= 0;
}
