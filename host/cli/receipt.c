/* cc-sandbox receipt. */
#include "host/cli/receipt.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>

#include "attestation/receipt/envelope.h"
#include "common/file.h"
#include "common/io.h"
#include "host/cli/cli.h"
#include "host/cli/embedded.h"

static const char help[] =
    "Usage: cc-sandbox receipt ID [--output FILE]\n"
    "       cc-sandbox receipt --broker-key [--json]\n"
    "Prints a sandbox's signed receipt, as lines of JSON: the evidence of each boot, its image "
    "and\n"
    "policies, the names of the secrets that it used, its approvals and its audit records. The\n"
    "sandbox may be running, paused or gone.\n"
    "\n"
    "  -o, --output FILE  write it there\n"
    "  --broker-key       print the public key that signs receipts, to hand to their readers\n"
    "\n"
    "Example: cc-sandbox receipt --broker-key >broker.key\n"
    "         cc-sandbox receipt \"$ID\" | cc-verify receipt - --broker-key broker.key\n";

static bool collect(void *context, cc_bytes piece, cc_error *err) {
    cc_buffer *file = context;
    return file->len + piece.len > CC_RECEIPT_MAX
               ? CC_FAIL(err, CC_ERR_LIMIT, "the receipt exceeds %zu MiB", CC_RECEIPT_MAX >> 20)
               : cc_buffer_append(file, piece, err);
}

bool cc_receipt_check_path(const char *path, cc_error *err) {
    cc_path folder;
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (path[0] == '\0' || (exists && S_ISDIR(status.st_mode))) {
        return CC_FAIL(err, CC_ERR_USAGE, "a receipt goes in a file, and \"%s\" names none", path);
    }
    return cc_path_format(&folder, err, "%s", path) &&
           (access(exists ? path : dirname(folder.text), W_OK) == 0 ||
            CC_FAIL_ERRNO(err, "cannot write the receipt to %s", path));
}

bool cc_receipt_save(const char *sandbox, const char *path, cc_error *err) {
    CC_AUTO(cc_client) *client = NULL;
    CC_AUTO(cc_buffer) file = {0};
    cc_http_request request = {.method = "GET", .path = "/receipts/%s", .name = sandbox};
    if (!cc_embedded_connect(&client, err) ||
        !cc_client_send(client, &request, collect, &file, err)) {
        return CC_FAIL_CONTEXT(err, "cannot get the receipt of %.64s", sandbox);
    }
    if (path == NULL) {
        return cc_io_write_all(STDOUT_FILENO, cc_buffer_bytes(&file), CC_NEVER, err);
    }
    CC_AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    return ((fd >= 0 || CC_FAIL_ERRNO(err, "cannot open it")) &&
            cc_io_write_all(fd, cc_buffer_bytes(&file), CC_NEVER, err)) ||
           CC_FAIL_CONTEXT(err, "writing the receipt of %.64s to %s", sandbox, path);
}

static bool print_key(bool as_json, cc_error *err) {
    CC_AUTO(cc_client) *client = NULL;
    CC_AUTO(json_t) *reply = NULL;
    return cc_embedded_connect(&client, err) &&
           cc_client_call(client, "GET", "/broker/key", NULL, NULL, &reply, err) &&
           (as_json ? cc_print_json(reply, err)
                    : cc_print_line(err, "%s", cc_json_text(reply, "key")));
}

static bool dispatch(int argc, char **argv, cc_error *err) {
    static const struct option known[] = {{"output", required_argument, NULL, 'o'},
                                          {"broker-key", no_argument, NULL, 'k'},
                                          {"json", no_argument, NULL, 'j'},
                                          {0}};
    const char *path = NULL;
    bool key = false;
    bool as_json = false;
    for (int option; (option = cc_next_option(argc, argv, ":o:", known, err)) != -1;) {
        if (option == '?') {
            return false;
        }
        path = option == 'o' ? optarg : path;
        key |= option == 'k';
        as_json |= option == 'j';
    }
    if (argc - optind != !key || (key && path != NULL)) {
        return CC_FAIL(err, CC_ERR_USAGE,
                       "usage: cc-sandbox receipt ID [--output FILE] | --broker-key");
    }
    return key ? print_key(as_json, err) : cc_receipt_save(argv[optind], path, err);
}

int cc_command_receipt(int argc, char **argv) {
    cc_error err;
    return cc_print_help(argc, argv, help) || dispatch(argc, argv, &err) ? CC_STATUS_OK
                                                                         : cc_complain(&err);
}
