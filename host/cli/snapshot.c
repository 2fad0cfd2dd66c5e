/* cc-sandbox snapshot: create, ls, rm, rollback. */
#include "host/cli/snapshot.h"

#include <string.h>

#include "host/cli/embedded.h"
#include "host/cli/placement.h"
#include "host/cli/query.h"

static const char help[] =
    "Usage: cc-sandbox snapshot create [--name NAME] [--disk-only] [--json] SANDBOX\n"
    "       cc-sandbox snapshot ls [--json] [SANDBOX]\n"
    "       cc-sandbox snapshot rm [--json] SNAPSHOT...\n"
    "       cc-sandbox snapshot rollback [--timeout SECONDS] [--json] SANDBOX [SNAPSHOT]\n"
    "create saves a sandbox, which runs on, and prints the snapshot's id. Give that id or the "
    "name\n"
    "as --image to start new sandboxes from it. rollback gives up all that the sandbox has done\n"
    "since that snapshot of it, or since its latest, and resumes from there.\n"
    "\n"
    "Example: cc-sandbox snapshot create --name tests-pass 4f1c09d2a7b35e6c8d90\n";

void cc_snapshot_command_drop(cc_snapshot_command *command) {
    json_decref(command->body);
    json_decref(command->reply);
    cc_client_free(command->client);
}

static bool apply_option(cc_snapshot_command *command, int option, cc_error *err) {
    switch (option) {
    case 'c':
        return cc_set_number(command->body, "count", optarg, "--count", INT32_MAX, err);
    case 'd':
        return json_object_set_new(command->body, "memory", json_false()) == 0 ||
               CC_FAIL_MEMORY(err);
    case 'n':
        return cc_set_text(command->body, "name", optarg, "--name", err);
    case 't':
        return cc_set_number(command->body, "timeout", optarg, "--timeout", INT32_MAX, err);
    default:
        command->as_json = true;
        return option == 'j';
    }
}

bool cc_snapshot_command_begin(cc_snapshot_command *command, int argc, char **argv,
                               const char *allowed, int min_words, int max_words, cc_error *err) {
    static const struct option all[] = {{"count", required_argument, NULL, 'c'},
                                        {"disk-only", no_argument, NULL, 'd'},
                                        {"name", required_argument, NULL, 'n'},
                                        {"timeout", required_argument, NULL, 't'}};
    struct option known[CC_COUNT(all) + 2] = {{"json", no_argument, NULL, 'j'}};
    for (size_t i = 0, count = 1; i < CC_COUNT(all); i++) {
        if (strchr(allowed, all[i].val) != NULL) {
            known[count++] = all[i];
        }
    }
    command->body = json_object();
    for (int option; (option = cc_next_option(argc, argv, ":", known, err)) != -1;) {
        if (!apply_option(command, option, err)) {
            return false;
        }
    }
    if (argc - optind < min_words || argc - optind > max_words) {
        const char *form = strstr(command->usage, argv[0]);
        return CC_FAIL(err, CC_ERR_USAGE, "usage: %.*s", (int)strcspn(form, "\n"), form);
    }
    command->words = argv + optind;
    return cc_embedded_connect(&command->client, err);
}

bool cc_snapshot_command_post(cc_snapshot_command *command, const char *path, cc_error *err) {
    return cc_client_call(command->client, "POST", path, command->words[0],
                          json_incref(command->body), &command->reply, err);
}

static bool create(cc_snapshot_command *command, cc_error *err) {
    return cc_snapshot_command_post(command, "/sandboxes/%s/snapshots", err) &&
           (command->as_json
                ? cc_print_json(command->reply, err)
                : cc_print_line(err, "%s", cc_json_text(command->reply, "snapshotID")));
}

static bool list(cc_snapshot_command *command, cc_error *err) {
    CC_AUTO(cc_buffer) path = {0};
    CC_AUTO(json_t) *all = NULL;
    if (!cc_buffer_printf(&path, err, "/snapshots") ||
        !cc_query_add(&path, "sandboxID", command->words[0], err) ||
        !cc_client_list(command->client, cc_buffer_text(&path), &all, err)) {
        return false;
    }
    if (command->as_json) {
        return cc_print_json(all, err);
    }
    bool ok = cc_print_line(err, "%-24s  %-20s  %-20s  %-6s  %9s  %-9s  %s", "SNAPSHOT", "SANDBOX",
                            "CREATED", "KEEPS", "ADDED", "TEE", "NAME");
    size_t i = 0;
    const json_t *snapshot = NULL;
    json_array_foreach (all, i, snapshot) {
        const json_t *cc = json_object_get(snapshot, "cc");
        const char *name = json_string_value(json_array_get(json_object_get(snapshot, "names"), 0));
        ok = ok && cc_print_line(err, "%-24s  %-20s  %-20s  %-6s  %6.1f MB  %-9s  %s",
                                 cc_json_text(snapshot, "snapshotID"),
                                 cc_json_text(cc, "sandboxID"), cc_json_text(cc, "createdAt"),
                                 json_is_true(json_object_get(cc, "memory")) ? "all" : "disk",
                                 (double)cc_json_integer(cc, "storedBytes") / 1e6,
                                 json_is_true(json_object_get(cc, "simulated")) ? "simulated"
                                                                                : "hardware",
                                 name != NULL ? name : "-");
    }
    return ok;
}

static bool remove_each(cc_snapshot_command *command, cc_error *err) {
    CC_AUTO(json_t) *removed = json_array();
    for (char **word = command->words; *word != NULL; word++) {
        if (!cc_client_call(command->client, "DELETE", "/templates/%s", *word, NULL, NULL, err)) {
            return CC_FAIL_CONTEXT(err, "%.80s", *word);
        }
        (void)json_array_append_new(removed, json_string(*word));
    }
    return !command->as_json || cc_print_json(removed, err);
}

static bool roll_back(cc_snapshot_command *command, cc_error *err) {
    return (command->words[1] == NULL ||
            cc_set_text(command->body, "snapshotID", command->words[1], "the snapshot", err)) &&
           cc_snapshot_command_post(command, "/sandboxes/%s/rollback", err) &&
           (!command->as_json || cc_print_json(command->reply, err));
}

static bool dispatch(int argc, char **argv, cc_error *err) {
    static const struct {
        const char *name;
        const char *options;
        int min_words;
        int max_words;
        bool (*run)(cc_snapshot_command *command, cc_error *err);
    } actions[] = {
        {"create", "dn", 1, 1, create},
        {"ls", "", 0, 1, list},
        {"rm", "", 1, INT32_MAX, remove_each},
        {"rollback", "t", 1, 2, roll_back},
    };
    CC_AUTO(cc_snapshot_command) command = {.usage = help};
    for (size_t i = 0; argc > 1 && i < CC_COUNT(actions); i++) {
        if (strcmp(argv[1], actions[i].name) == 0) {
            return cc_snapshot_command_begin(&command, argc - 1, argv + 1, actions[i].options,
                                             actions[i].min_words, actions[i].max_words, err) &&
                   actions[i].run(&command, err);
        }
    }
    return CC_FAIL(err, CC_ERR_USAGE, "usage: cc-sandbox snapshot create | ls | rm | rollback ...");
}

int cc_command_snapshot(int argc, char **argv) {
    cc_error err;
    return cc_print_help(argc, argv, help) || dispatch(argc, argv, &err) ? CC_STATUS_OK
                                                                         : cc_complain(&err);
}
