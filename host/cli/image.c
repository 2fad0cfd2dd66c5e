#include "host/cli/image.h"

#include <stdio.h>
#include <string.h>

#include "host/cli/cli.h"
#include "host/cli/embedded.h"
#include "host/cli/snapshot.h"
#include "host/image/base.h"
#include "host/image/description.h"

static const char help[] =
    "Usage: cc-sandbox image import [OPTION]... SOURCE [NAME]\n"
    "       cc-sandbox image ls [--json] | inspect NAME | rm [--json] NAME\n"
    "       cc-sandbox image build NAME --run COMMAND...    a sealed template; see its --help\n"
    "       cc-sandbox image build-base\n"
    "\n"
    "SOURCE is an OCI layout (folder or tar), a `docker save` archive, a root (folder or tar),\n"
    "- for standard input, or an image in a registry. Hosts can read an imported image\n"
    "unless it is private. build-base builds the image base now instead of on first use.\n"
    "\n"
    "  --name NAME          the same as the last argument; by default, from SOURCE\n"
    "  --private            encrypt it: only attested guests of your tenant get the key\n"
    "  --ref NAME           which image to take from a source that has several\n"
    "  -e, --env NAME=VALUE, --user USER, --workdir PATH\n"
    "                       add to or replace the image's ENV, USER and WORKDIR\n"
    "  --max-size SIZE      what the source may expand to, such as 500M (default 8G, at most 64G)\n"
    "  --username NAME      log in to the registry, with the password on standard input;\n"
    "                       by default, as `docker login` did\n"
    "  --ca-file FILE       trust this CA for the registry\n"
    "  --plain-http         reach the registry without TLS\n"
    "  -q, --quiet          show no progress\n"
    "  --json               print the image as JSON, not only its name\n"
    "\n"
    "Example: cc-sandbox image import python:3.12-slim\n"
    "         cc-sandbox run --image python:3.12-slim -- python -V\n";

static bool build_base(cc_error *err) {
    CC_AUTO(cc_progress) progress = {0};
    return cc_base_build(&progress, err);
}

bool cc_prepare_image(const char *name, cc_error *err) {
    CC_AUTO(cc_client) *client = NULL;
    return (name[0] != '\0' && strcmp(name, CC_IMAGE_BASE) != 0) ||
           (cc_client_new(&client, err) && (cc_client_is_remote(client) || build_base(err)));
}

static void print_row(const json_t *image) {
    const char *name = cc_json_text(image, "name");
    const char *id = strchr(cc_json_text(image, "id"), ':');
    if (id == NULL) {
        (void)printf("%-32s not built yet\n", name);
        return;
    }
    bool built_in = json_is_true(json_object_get(image, "builtIn"));
    (void)printf("%-32s %-12.12s %9.1f MiB  %s%s\n", name, id + 1,
                 json_number_value(json_object_get(image, "size")) / (1 << 20),
                 built_in ? "built in" : cc_json_text(image, "importedAt"),
                 json_is_true(json_object_get(image, "private")) ? ", private" : "");
}

static bool list(bool as_json, cc_error *err) {
    CC_AUTO(cc_client) *client = NULL;
    CC_AUTO(json_t) *images = NULL;
    if (!cc_embedded_connect(&client, err) ||
        !cc_client_call(client, "GET", "/images", NULL, NULL, &images, err)) {
        return false;
    }
    if (as_json) {
        return cc_print_json(images, err);
    }
    (void)printf("%-32s %-12s %13s  %s\n", "NAME", "ID", "SIZE", "IMPORTED");
    for (size_t i = 0; i < json_array_size(images); i++) {
        print_row(json_array_get(images, i));
    }
    return true;
}

static bool inspect_or_remove(int argc, char **argv, bool remove, cc_error *err) {
    static const struct option known[] = {{"json", no_argument, NULL, 'j'}, {0}};
    bool prints = !remove;
    for (int option; (option = cc_next_option(argc, argv, ":", known, err)) != -1;) {
        if (option != 'j') {
            return false;
        }
        prints = true;
    }
    if (optind != argc - 1) {
        return CC_FAIL(err, CC_ERR_USAGE, "usage: cc-sandbox image %s NAME", argv[0]);
    }
    const char *name = argv[optind];
    CC_AUTO(cc_client) *client = NULL;
    CC_AUTO(json_t) *image = NULL;
    return cc_embedded_connect(&client, err) &&
           cc_client_call(client, "GET", "/images/%s", name, NULL, &image, err) &&
           (!remove || cc_client_call(client, "DELETE", "/images/%s", name, NULL, NULL, err)) &&
           (!prints || cc_print_json(image, err));
}

static bool dispatch(int argc, char **argv, cc_error *err) {
    const char *action = argc > 1 ? argv[1] : "";
    if (strcmp(action, "import") == 0) {
        return cc_import_image(argc - 1, argv + 1, err);
    }
    if (cc_asks_for_list(argc, argv)) {
        return list(argc == 3, err);
    }
    if (strcmp(action, "inspect") == 0 || strcmp(action, "rm") == 0) {
        return inspect_or_remove(argc - 1, argv + 1, strcmp(action, "rm") == 0, err);
    }
    if (strcmp(action, "build-base") == 0 && argc == 2) {
        return build_base(err);
    }
    return CC_FAIL(err, CC_ERR_USAGE,
                   "usage: cc-sandbox image import SOURCE | ls | inspect NAME | rm NAME | "
                   "build NAME ... | build-base");
}

int cc_command_image(int argc, char **argv) {
    if (argc > 1 && strcmp(argv[1], "build") == 0) {
        return cc_command_image_build(argc - 1, argv + 1);
    }
    cc_error err;
    return cc_print_help(argc, argv, help) || dispatch(argc, argv, &err) ? CC_STATUS_OK
                                                                         : cc_complain(&err);
}
