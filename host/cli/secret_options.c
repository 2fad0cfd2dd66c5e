#include "host/cli/secret_options.h"

#include <string.h>

#include "common/text.h"
#include "host/cli/cli.h"

#define FIRST_OPTION 256 /* Past the values that getopt has for itself. */

typedef enum {
    TEXT,
    LIST,
    NUMBER,
    JSON,
    YES,
    NO,
    MODE, /* Sets the mode to the option's name. */
    COMMAND,
    METADATA,
    UNSET,
} option_kind;

typedef enum {
    SETTINGS,
    REVOCATION,
    GENERAL
} option_target;

typedef struct {
    const char *name;
    option_kind kind;
    option_target target;
    const char *group; /* The object that holds `key`, or NULL. */
    const char *key;
    const char *source_type; /* That the option implies. */
} secret_option;

static const secret_option table[] = {
    {"release", MODE, SETTINGS, NULL, "mode", NULL},
    {"kbs", MODE, SETTINGS, NULL, "mode", NULL},
    {"host", LIST, SETTINGS, NULL, "hosts", NULL},
    {"header", TEXT, SETTINGS, "header", "name", NULL},
    {"prefix", TEXT, SETTINGS, "header", "prefix", NULL},
    {"basic", TEXT, SETTINGS, "basic", "user", NULL},
    {"query", TEXT, SETTINGS, "query", "field", NULL},
    {"sigv4", TEXT, SETTINGS, "sigv4", "service", NULL},
    {"region", TEXT, SETTINGS, "sigv4", "region", NULL},
    {"preset", TEXT, SETTINGS, "preset", "name", NULL},
    {"repo", LIST, SETTINGS, "preset", "repositories", NULL},
    {"ref", LIST, SETTINGS, "preset", "refs", NULL},
    {"budget", NUMBER, SETTINGS, "budget", "requests", NULL},
    {"per", NUMBER, SETTINGS, "budget", "seconds", NULL},
    {"per-sandbox", YES, SETTINGS, "budget", "perSandbox", NULL},
    {"demand-tee", LIST, SETTINGS, "demands", "tees", NULL},
    {"demand-release", LIST, SETTINGS, "demands", "releases", NULL},
    {"demand-image", LIST, SETTINGS, "demands", "images", NULL},
    {"demand-tcb", JSON, SETTINGS, "demands", "tcb", NULL},
    {"demand-hardware", NO, SETTINGS, "demands", "simulated", NULL},
    {"allow-simulated", YES, SETTINGS, "demands", "simulated", NULL},
    {"share", LIST, SETTINGS, NULL, "sharedWith", NULL},
    {"measurement", LIST, SETTINGS, "kbs", "measurements", NULL},
    {"rtmr0", LIST, SETTINGS, "kbs", "rtmr0", NULL},
    {"rtmr1", LIST, SETTINGS, "kbs", "rtmr1", NULL},
    {"rtmr2", LIST, SETTINGS, "kbs", "rtmr2", NULL},
    {"rtmr3", LIST, SETTINGS, "kbs", "rtmr3", NULL},
    {"pcrs", JSON, SETTINGS, "kbs", "pcrs", NULL},
    {"host-data", LIST, SETTINGS, "kbs", "hostData", NULL},
    {"chip", LIST, SETTINGS, "kbs", "chips", NULL},
    {"instance-key", LIST, SETTINGS, "kbs", "instanceKeys", NULL},
    {"vault", TEXT, SETTINGS, "source", "path", "vault"},
    {"field", TEXT, SETTINGS, "source", "field", NULL},
    {"mount", TEXT, SETTINGS, "source", "mount", NULL},
    {"namespace", TEXT, SETTINGS, "source", "namespace", NULL},
    {"command", COMMAND, SETTINGS, "source", "argv", "command"},
    {"cache", NUMBER, SETTINGS, "source", "cacheSeconds", NULL},
    {"github-app", TEXT, SETTINGS, "source", "app", "github-app"},
    {"installation", NUMBER, SETTINGS, "source", "installation", NULL},
    {"permissions", JSON, SETTINGS, "source", "permissions", NULL},
    {"aws-role", TEXT, SETTINGS, "source", "role", "aws-sts"},
    {"external-id", TEXT, SETTINGS, "source", "externalId", NULL},
    {"duration", NUMBER, SETTINGS, "source", "seconds", NULL},
    {"session-policy", JSON, SETTINGS, "source", "policy", NULL},
    {"url", TEXT, SETTINGS, "source", "url", NULL},
    {"ca-file", TEXT, SETTINGS, "source", "caFile", NULL},
    {"metadata", METADATA, SETTINGS, NULL, NULL, NULL},
    {"unset", UNSET, SETTINGS, NULL, NULL, NULL},
    {"version", NUMBER, REVOCATION, NULL, "version", NULL},
    {"sandbox", TEXT, REVOCATION, NULL, "sandboxID", NULL},
    {"undo", YES, REVOCATION, NULL, "undo", NULL},
    {"for", TEXT, GENERAL, NULL, "for", NULL},
    {"json", YES, GENERAL, NULL, "json", NULL},
};

/* Takes `value`, which is NULL if what was typed is not UTF-8. */
static bool put(json_t *object, const char *key, json_t *value, cc_error *err) {
    return json_object_set_new(object, key, value) == 0 ||
           CC_FAIL(err, CC_ERR_USAGE, "an option's value is not UTF-8 text");
}

static bool append(json_t *object, const char *key, const char *text, cc_error *err) {
    return (json_is_array(json_object_get(object, key)) || put(object, key, json_array(), err)) &&
           cc_append_text(json_object_get(object, key), text, "an option's value", err);
}

static bool add_metadata(json_t *metadata, const char *text, cc_error *err) {
    CC_AUTO_FREE char *key = strndup(text, strcspn(text, "="));
    const char *equals = strchr(text, '=');
    return equals == NULL ? CC_FAIL(err, CC_ERR_USAGE, "--metadata takes KEY=VALUE")
                          : put(metadata, key, json_string(equals + 1), err);
}

static bool store(const secret_option *option, json_t *object, const char *text,
                  cc_secret_options *out, cc_error *err) {
    uint64_t number = 0;
    json_t *parsed = NULL;
    switch (option->kind) {
    case TEXT:
        return put(object, option->key, json_string(text), err);
    case LIST:
    case COMMAND:
        return append(object, option->key, text, err);
    case NUMBER:
        return cc_number_parse(text, option->name, option->target == REVOCATION, INT64_MAX, &number,
                               err) &&
               put(object, option->key, json_integer((json_int_t)number), err);
    case JSON:
        return (cc_json_parse(cc_bytes_of_text(text), option->name, &parsed, err) ||
                CC_FAIL(err, CC_ERR_USAGE, "%s", err->message)) &&
               put(object, option->key, parsed, err);
    case MODE:
        return (json_object_get(object, option->key) == NULL ||
                CC_FAIL(err, CC_ERR_USAGE, "--release or --kbs: choose one")) &&
               put(object, option->key, json_string(option->name), err);
    case METADATA:
        return add_metadata(out->metadata, text, err);
    case UNSET:
        return put(object, text, json_null(), err);
    default:
        return put(object, option->key, json_boolean(option->kind == YES), err);
    }
}

static bool take(const secret_option *option, const char *text, cc_secret_options *out,
                 cc_error *err) {
    json_t *object = (json_t *[]){out->settings, out->revocation, out->general}[option->target];
    if (option->group != NULL) {
        if (!json_is_object(json_object_get(object, option->group)) &&
            !put(object, option->group, json_object(), err)) {
            return false;
        }
        object = json_object_get(object, option->group);
    }
    return (option->source_type == NULL ||
            put(object, "type", json_string(option->source_type), err)) &&
           store(option, object, text, out, err);
}

static bool take_word(const secret_option *last, cc_secret_options *out, cc_error *err) {
    if (out->name == NULL) {
        out->name = optarg;
        return true;
    }
    return last != NULL && strcmp(last->name, "host") == 0
               ? take(last, optarg, out, err)
               : CC_FAIL(err, CC_ERR_USAGE,
                         "give the value on standard input: other users can read arguments");
}

bool cc_secret_options_read(int argc, char **argv, cc_secret_options *out, cc_error *err) {
    *out = (cc_secret_options){NULL, json_object(), json_object(), json_object(), json_object()};
    struct option known[CC_COUNT(table) + 1] = {{0}};
    for (size_t i = 0; i < CC_COUNT(table); i++) {
        bool bare = table[i].kind == YES || table[i].kind == NO || table[i].kind == MODE;
        known[i] = (struct option){table[i].name, bare ? no_argument : required_argument, NULL,
                                   FIRST_OPTION + (int)i};
    }
    const secret_option *last = NULL;
    /* With "-", other words come back as option 1, in order. */
    for (int found; (found = cc_next_option(argc, argv, "-:", known, err)) != -1;) {
        if (found >= FIRST_OPTION) {
            last = &table[found - FIRST_OPTION];
        }
        if (found >= FIRST_OPTION ? !take(last, optarg, out, err)
                                  : found != 1 || !take_word(last, out, err)) {
            return false;
        }
        while (last != NULL && last->kind == COMMAND && optind < argc) {
            if (!take(last, argv[optind++], out, err)) {
                return false;
            }
        }
    }
    return cc_no_more_words(argc, argv, err);
}

void cc_secret_options_drop(cc_secret_options *options) {
    json_decref(options->settings);
    json_decref(options->metadata);
    json_decref(options->revocation);
    json_decref(options->general);
    *options = (cc_secret_options){0};
}
