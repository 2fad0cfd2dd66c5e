#include "host/broker/envd/messages.h"

#include <ctype.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "common/clock.h"

#define WHAT "the guest's reply"
#define TIME_MAX 253402300799 /* The end of the year 9999, after which clients refuse a time. */

static bool impossible(const char *what, cc_error *err) {
    return CC_FAIL(err, CC_ERR_SYSTEM, "the guest gave an impossible %s", what);
}

/* Whether it is absent, or an object of strings. */
static bool is_text_map(json_t *map) {
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (map, key, value) {
        if (!json_is_string(value)) {
            return false;
        }
    }
    return map == NULL || json_is_object(map);
}

const char *cc_message_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash == NULL || slash[1] == '\0' ? path : slash + 1;
}

static const char *type_name(mode_t mode) {
    return S_ISREG(mode)   ? "FILE_TYPE_FILE"
           : S_ISDIR(mode) ? "FILE_TYPE_DIRECTORY"
           : S_ISLNK(mode) ? "FILE_TYPE_SYMLINK"
                           : "FILE_TYPE_UNSPECIFIED";
}

/* With the letters of Go's FileMode, as E2B gives them. */
static json_t *permissions_text(mode_t mode) {
    char bits[] = "rwxrwxrwx";
    for (size_t i = 0; bits[i] != '\0'; i++) {
        if ((mode & (0400U >> i)) == 0) {
            bits[i] = '-';
        }
    }
    const char *kind = S_ISDIR(mode)    ? "d"
                       : S_ISLNK(mode)  ? "L"
                       : S_ISFIFO(mode) ? "p"
                       : S_ISSOCK(mode) ? "S"
                       : S_ISREG(mode)  ? "-"
                                        : "D";
    return json_sprintf("%s%s", kind, bits);
}

static json_t *time_text(json_int_t seconds, int nanoseconds) {
    char text[CC_TIME_SIZE];
    (void)cc_time_format(seconds < 0 ? 0 : seconds > TIME_MAX ? TIME_MAX : seconds, text);
    return json_sprintf("%.19s.%09dZ", text, nanoseconds);
}

bool cc_message_entry(json_t *item, json_t **out, cc_error *err) {
    const char *path = NULL;
    const char *owner = NULL;
    const char *group = NULL;
    const char *target = NULL;
    int mode = 0;
    int target_mode = 0;
    int nanoseconds = 0;
    json_int_t size = 0;
    json_int_t seconds = 0;
    json_t *metadata = NULL;
    if (!cc_json_unpack(item, WHAT, err, "{s:s, s:i, s:i, s:I, s:I, s:i, s:s, s:s, s?s, s?o}",
                        "path", &path, "mode", &mode, "target_mode", &target_mode, "size", &size,
                        "seconds", &seconds, "nanoseconds", &nanoseconds, "owner", &owner, "group",
                        &group, "target", &target, "metadata", &metadata)) {
        return false;
    }
    if (path[0] != '/' || size < 0 || nanoseconds < 0 || nanoseconds > 999999999 ||
        !is_text_map(metadata)) {
        return impossible("file", err);
    }
    return cc_json_pack(out, err, "{s:s, s:s, s:s, s:o, s:i, s:o, s:s, s:s, s:o, s:s*, s:o*, s:O*}",
                        "name", cc_message_name(path), "path", path, "type",
                        type_name((mode_t)target_mode), "size", json_sprintf("%lld", size), "mode",
                        target_mode & 0777, "permissions", permissions_text((mode_t)mode), "owner",
                        owner, "group", group, "modifiedTime", time_text(seconds, nanoseconds),
                        "symlinkTarget", target, "isSymlink",
                        S_ISLNK((mode_t)mode) ? json_true() : NULL, "metadata", metadata);
}

bool cc_message_change(json_t *item, json_t **out, cc_error *err) {
    static const char *const types[] = {"CREATE", "WRITE", "REMOVE", "RENAME", "CHMOD"};
    const char *name = NULL;
    const char *type = NULL;
    json_t *described = NULL;
    CC_AUTO(json_t) *entry = NULL;
    if (!cc_json_unpack(item, WHAT, err, "{s:s, s:s, s?o}", "name", &name, "type", &type, "entry",
                        &described) ||
        (described != NULL && !cc_message_entry(described, &entry, err))) {
        return false;
    }
    for (size_t i = 0; i < CC_COUNT(types); i++) {
        if (strcmp(type, types[i]) == 0) {
            return cc_json_pack(out, err, "{s:s, s:s+, s:O*}", "name", name, "type", "EVENT_TYPE_",
                                type, "entry", entry);
        }
    }
    return impossible("kind of change", err);
}

bool cc_message_process(json_t *item, json_t **out, cc_error *err) {
    json_int_t pid = 0;
    json_t *argv = NULL;
    json_t *variables = NULL;
    const char *cwd = NULL;
    const char *tag = NULL;
    if (!cc_json_unpack(item, WHAT, err, "{s:I, s:o, s?o, s?s, s?s}", "pid", &pid, "argv", &argv,
                        "env", &variables, "cwd", &cwd, "tag", &tag)) {
        return false;
    }
    bool possible = pid > 0 && pid <= INT32_MAX && is_text_map(variables);
    for (size_t i = 0; i == 0 || i < json_array_size(argv); i++) {
        possible = possible && json_is_string(json_array_get(argv, i));
    }
    if (!possible) {
        return impossible("command", err);
    }
    CC_AUTO(json_t) *arguments = json_copy(argv);
    (void)json_array_remove(arguments, 0);
    return cc_json_pack(out, err, "{s:I, s:s*, s:{s:O, s:O, s:O*, s:s*}}", "pid", pid, "tag", tag,
                        "config", "cmd", json_array_get(argv, 0), "args", arguments, "envs",
                        variables, "cwd", cwd);
}

bool cc_message_exit(json_t *item, json_t **out, cc_error *err) {
    int code = 0;
    int number = 0;
    if (!cc_json_unpack(item, WHAT, err, "{s:i, s:i}", "code", &code, "signal", &number)) {
        return false;
    }
    if (number < 0 || number >= NSIG || (number == 0 && (code < 0 || code > 255))) {
        return impossible("exit status", err);
    }
    char status[64];
    const char *name = sigdescr_np(number);
    if (number == 0) {
        (void)snprintf(status, sizeof status, "exit status %d", code);
    } else if (name == NULL) {
        (void)snprintf(status, sizeof status, "signal: %d", number);
    } else {
        (void)snprintf(status, sizeof status, "signal: %c%s", tolower(name[0]), name + 1);
    }
    return cc_json_pack(out, err, "{s:i, s:b, s:s, s:s*, s:{s:i}}", "exitCode",
                        number == 0 ? code : -1, "exited", number == 0, "status", status, "error",
                        number == 0 && code == 0 ? NULL : status, "cc", "signal", number);
}

bool cc_message_selector(json_t *message, json_t **out, cc_error *err) {
    json_t *selector = json_object_get(message, "process");
    if (json_object_size(selector) != 1 || !(json_is_integer(json_object_get(selector, "pid")) ||
                                             json_is_string(json_object_get(selector, "tag")))) {
        return CC_FAIL(err, CC_ERR_USAGE, "process must have either a pid or a tag");
    }
    *out = selector;
    return true;
}
