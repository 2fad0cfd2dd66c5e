#include "host/cli/sandbox_options.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "attestation/measure/tee.h"
#include "common/file.h"
#include "host/cli/report.h"

bool cc_set_variable(json_t *variables, const char *text, cc_error *err) {
    size_t len = strcspn(text, "=");
    CC_AUTO_FREE char *name = strndup(text, len);
    const char *value = text[len] == '=' ? text + len + 1 : getenv(text);
    return name == NULL ? CC_FAIL_MEMORY(err)
           : value == NULL
               ? CC_FAIL(err, CC_ERR_USAGE, "-e needs NAME=VALUE, or a NAME that is set")
               : cc_set_text(variables, name, value, "a variable", err);
}

/* NULL when out of memory, which adding to it then reports. */
static json_t *list_of(json_t *object, const char *key) {
    if (json_object_get(object, key) == NULL) {
        (void)json_object_set_new(object, key, json_array());
    }
    return json_object_get(object, key);
}

bool cc_add_to_list(json_t *object, const char *key, const char *text, const char *what,
                    cc_error *err) {
    return cc_append_text(list_of(object, key), text, what, err);
}

bool cc_add_rule(json_t *object, const char *key, const char *text, const char *what,
                 cc_error *err) {
    json_t *rule = NULL;
    return text[0] != '{' ? cc_add_to_list(object, key, text, what, err)
                          : cc_json_parse(cc_bytes_of_text(text), what, &rule, err) &&
                                (json_array_append_new(list_of(object, key), rule) == 0 ||
                                 CC_FAIL_MEMORY(err));
}

/* The file is made now, so that a bad name is refused before the work and not after it. The broker
 * has another working directory. */
static bool set_dump(json_t *own, const char *file, cc_error *err) {
    CC_AUTO_CLOSE int fd = open(file, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    cc_path path;
    if (fd < 0 || realpath(file, path.text) == NULL) {
        return CC_FAIL_ERRNO(err, "--dump cannot write %s", file);
    }
    return cc_set_text(own, "dump", path.text, "--dump", err);
}

bool cc_sandbox_options_new(int timeout_s, json_t **sandbox, cc_error *err) {
    const char *image = getenv("CC_IMAGE");
    return cc_json_pack(sandbox, err, "{s:i, s:{}, s:{}}", "timeout", timeout_s, "envVars", "cc") &&
           cc_set_text(*sandbox, "templateID", image == NULL || image[0] == '\0' ? "base" : image,
                       "CC_IMAGE", err);
}

bool cc_sandbox_option(json_t *sandbox, int option, const char *value, cc_error *err) {
    json_t *own = json_object_get(sandbox, "cc");
    switch (option) {
    case 'e':
        return cc_set_variable(json_object_get(sandbox, "envVars"), value, err);
    case CC_OPTION_IMAGE:
        return cc_set_text(sandbox, "templateID", value, "--image", err);
    case CC_OPTION_ALLOW:
        return cc_add_rule(own, "allow", value, "--allow", err);
    case CC_OPTION_TOOL:
        return cc_add_rule(own, "tools", value, "--tool", err);
    case CC_OPTION_SECRET:
        return cc_add_to_list(own, "secrets", value, "--secret", err);
    case CC_OPTION_TIMEOUT:
        return cc_set_number(sandbox, "timeout", value, "--timeout", CC_TIMEOUT_MAX_S, err);
    case CC_OPTION_DISK:
        return cc_set_size(own, "diskMB", value, "--disk", err);
    case CC_OPTION_READ_ONLY:
        return cc_add_to_list(own, "readOnly", value, "--read-only", err);
    case CC_OPTION_HIDE:
        return cc_add_to_list(own, "hidden", value, "--hide", err);
    case CC_OPTION_THREAD:
        return cc_set_text(own, "thread", value, "--thread", err);
    case CC_OPTION_DUMP:
        return set_dump(own, value, err);
    default:
        return cc_placement_option(own, option, value, err);
    }
}

bool cc_sandbox_options_finish(json_t *sandbox, cc_error *err) {
    json_t *own = json_object_get(sandbox, "cc");
    cc_tee tee;
    if (!cc_placement_finish(own, err)) {
        return false;
    }
    if (json_object_get(own, "tee") == NULL) {
        return true; /* The broker chooses, and cc_report_session() tells. */
    }
    if (!cc_tee_parse(cc_json_text(own, "tee"), &tee, err)) {
        return false;
    }
    if (cc_tee_is_simulated(tee)) { /* Now, since a host can take the secrets and hang up. */
        cc_report_simulated();
    }
    return true;
}
