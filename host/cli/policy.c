/* cc-sandbox policy: set, show, rm, ls, explain, suggest. */
#include <stdio.h>
#include <string.h>

#include "host/cli/cli.h"
#include "host/cli/embedded.h"
#include "host/cli/json_file.h"
#include "host/cli/query.h"

static const char help[] =
    "Usage: cc-sandbox policy set FILE | show | rm   [--user NAME | --image NAME] [--tenant NAME]\n"
    "       cc-sandbox policy ls [--json] [--tenant NAME]\n"
    "       cc-sandbox policy explain [METHOD] URL|HOST:PORT [--sandbox ID] [--user NAME]\n"
    "                                 [--image NAME] [--secret NAME] [--address IP] [--json]\n"
    "       cc-sandbox policy suggest [SANDBOX] [--json]\n"
    "A sandbox may do what its tenant's, its user's and its image's policy all allow; --allow can\n"
    "only narrow that. Without --user or --image, the policy is the tenant's. A file looks like:\n"
    "  {\"network\": {\"allow\": [\"*.npmjs.org\", {\"host\": \"github.com\", \"methods\": "
    "[\"GET\"]}]}}\n"
    "`explain` says which rule decides, and exits with 1 for a denial. It resolves no name.\n"
    "`suggest` prints the rules that a sandbox lacked (by default the last one that was denied\n"
    "something). The agent chose them: read each one before you set it.\n"
    "\n"
    "Example: cc-sandbox policy explain POST https://api.github.com/repos/acme/app/pulls\n";

/* The options that take a value, each with its place in the table as its own. */
enum {
    TENANT,
    USER,
    IMAGE,
    SANDBOX,
    SECRET,
    ADDRESS,
    VALUE_COUNT
};

static const struct option known[] = {
    {"tenant", required_argument, NULL, TENANT}, {"user", required_argument, NULL, USER},
    {"image", required_argument, NULL, IMAGE},   {"sandbox", required_argument, NULL, SANDBOX},
    {"secret", required_argument, NULL, SECRET}, {"address", required_argument, NULL, ADDRESS},
    {"json", no_argument, NULL, VALUE_COUNT},    {0},
};

typedef struct {
    const char *values[VALUE_COUNT];
    bool as_json;
    char **words; /* After the action. */
    int word_count;
} arguments;

static bool call_policy(const arguments *given, const char *method, json_t *body, json_t **reply,
                        cc_error *err) {
    CC_AUTO(json_t) *owned = body;
    CC_AUTO(cc_client) *client = NULL;
    CC_AUTO(cc_buffer) path = {0};
    const char *user = given->values[USER];
    const char *image = given->values[IMAGE];
    if (user != NULL && image != NULL) {
        return CC_FAIL(err, CC_ERR_USAGE, "a policy is for a --user or for an --image, not both");
    }
    return cc_buffer_printf(&path, err, "/policies/%s",
                            user != NULL    ? "users/%s"
                            : image != NULL ? "images/%s"
                                            : "tenant") &&
           cc_query_add(&path, "tenant", given->values[TENANT], err) &&
           cc_embedded_connect(&client, err) &&
           cc_client_call(client, method, cc_buffer_text(&path), user != NULL ? user : image,
                          CC_MOVE(owned), reply, err);
}

static bool set(const arguments *given, cc_error *err) {
    json_t *document = NULL;
    CC_AUTO(json_t) *stored = NULL;
    return cc_json_file_read(given->words[0], &document, err) &&
           call_policy(given, "PUT", document, &stored, err) &&
           (!given->as_json || cc_print_json(stored, err));
}

static bool show(const arguments *given, cc_error *err) {
    CC_AUTO(json_t) *document = NULL;
    return call_policy(given, "GET", NULL, &document, err) && cc_print_json(document, err);
}

static bool remove_policy(const arguments *given, cc_error *err) {
    return call_policy(given, "DELETE", NULL, NULL, err);
}

static bool get(const char *route, const char *field, const char *value, json_t **reply,
                cc_error *err) {
    CC_AUTO(cc_client) *client = NULL;
    CC_AUTO(cc_buffer) path = {0};
    return cc_buffer_printf(&path, err, "%s", route) && cc_query_add(&path, field, value, err) &&
           cc_embedded_connect(&client, err) &&
           cc_client_call(client, "GET", cc_buffer_text(&path), NULL, NULL, reply, err);
}

static bool list(const arguments *given, cc_error *err) {
    CC_AUTO(json_t) *policies = NULL;
    if (!get("/policies", "tenant", given->values[TENANT], &policies, err)) {
        return false;
    }
    for (size_t i = 0; !given->as_json && i < json_array_size(policies); i++) {
        const json_t *policy = json_array_get(policies, i);
        if (!cc_print_line(err, "%-8s %s", cc_json_text(policy, "scope"),
                           cc_json_text(policy, "name"))) {
            return false;
        }
    }
    return !given->as_json || cc_print_json(policies, err);
}

static bool explain(const arguments *given, cc_error *err) {
    CC_AUTO(json_t) *question = json_object();
    bool made =
        cc_set_text(question, "target", given->words[given->word_count - 1], "the URL", err) &&
        (given->word_count == 1 ||
         cc_set_text(question, "method", given->words[0], "the method", err));
    for (size_t i = 0; made && i < VALUE_COUNT; i++) {
        made = given->values[i] == NULL ||
               cc_set_text(question, known[i].name, given->values[i], "an option", err);
    }
    CC_AUTO(cc_client) *client = NULL;
    CC_AUTO(json_t) *answer = NULL;
    if (!made || !cc_embedded_connect(&client, err) ||
        !cc_client_call(client, "POST", "/policies/explain", NULL, CC_MOVE(question), &answer,
                        err) ||
        (given->as_json && !cc_print_json(answer, err))) {
        return false;
    }
    const json_t *checks = json_object_get(answer, "checks");
    for (size_t i = 0; !given->as_json && i < json_array_size(checks); i++) {
        const json_t *check = json_array_get(checks, i);
        if (!cc_print_line(err, "%-8s %s", cc_json_text(check, "name"),
                           cc_json_text(check, "message"))) {
            return false;
        }
    }
    if (!json_is_true(json_object_get(answer, "allowed"))) {
        return CC_FAIL(err, CC_ERR_UNTRUSTED, "it would be denied");
    }
    cc_say("it would be allowed%s", json_is_true(json_object_get(answer, "inspected"))
                                        ? ", and the broker would read and check each request"
                                        : "");
    return true;
}

static bool suggest(const arguments *given, cc_error *err) {
    CC_AUTO(json_t) *suggestion = NULL;
    if (!get("/policies/suggestion", "sandbox",
             given->word_count == 1 ? given->words[0] : given->values[SANDBOX], &suggestion, err)) {
        return false;
    }
    if (given->as_json) {
        return cc_print_json(suggestion, err);
    }
    cc_say("sandbox %s lacked a rule %lld times. The agent chose these: review each one",
           cc_json_text(suggestion, "sandbox"), cc_json_integer(suggestion, "denials"));
    const json_t *withheld = json_object_get(suggestion, "withheld");
    for (size_t i = 0; i < json_array_size(withheld); i++) {
        CC_AUTO_FREE char *rule = json_dumps(json_array_get(withheld, i), 0);
        cc_say("left out, as the address is not public: %s", rule == NULL ? "" : rule);
    }
    return cc_print_json(json_object_get(suggestion, "policy"), err);
}

static const struct {
    const char *name;
    int fewest_words;
    int most_words;
    bool (*run)(const arguments *given, cc_error *err);
} actions[] = {
    {"set", 1, 1, set},         {"show", 0, 0, show}, {"rm", 0, 0, remove_policy},
    {"ls", 0, 0, list},         {"list", 0, 0, list}, {"explain", 1, 2, explain},
    {"suggest", 0, 1, suggest},
};

static bool dispatch(int argc, char **argv, cc_error *err) {
    arguments given = {0};
    for (int option; (option = cc_next_option(argc, argv, ":", known, err)) != -1;) {
        if (option == '?') {
            return false;
        }
        given.as_json |= option == VALUE_COUNT;
        if (option < VALUE_COUNT) {
            given.values[option] = optarg;
        }
    }
    given.words = argv + optind + 1;
    given.word_count = argc - optind - 1;
    for (size_t i = 0; optind < argc && i < CC_COUNT(actions); i++) {
        if (strcmp(actions[i].name, argv[optind]) == 0 &&
            given.word_count >= actions[i].fewest_words &&
            given.word_count <= actions[i].most_words) {
            return actions[i].run(&given, err);
        }
    }
    return CC_FAIL(err, CC_ERR_USAGE,
                   "usage: cc-sandbox policy set FILE | show | rm | ls | explain URL | suggest");
}

int cc_command_policy(int argc, char **argv) {
    cc_error err;
    return cc_print_help(argc, argv, help) || dispatch(argc, argv, &err) ? CC_STATUS_OK
                                                                         : cc_complain(&err);
}
