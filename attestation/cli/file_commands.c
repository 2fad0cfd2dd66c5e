#include "attestation/cli/file_commands.h"

#include <assert.h>
#include <getopt.h>

bool cc_cli_scan(int argc, char **argv, const cc_cli_option *rows, size_t count, bool *help,
                 cc_error *err) {
    assert(count <= CC_CLI_OPTIONS_MAX);
    struct option table[CC_CLI_OPTIONS_MAX + 2] = {0};
    for (size_t i = 0; i < count; i++) {
        table[i] = (struct option){rows[i].name, rows[i].text != NULL, NULL, (int)i};
    }
    table[count] = (struct option){"help", no_argument, NULL, 'h'};

    for (int got; (got = getopt_long(argc, argv, ":h", table, NULL)) != -1;) {
        if (got == 'h') {
            *help = true;
        } else if ((size_t)got >= count) {
            return CC_FAIL(err, CC_ERR_USAGE, "%.64s %s; see --help", argv[optind - 1],
                           got == ':' ? "needs a value" : "is not an option of this command");
        } else if (rows[got].text == NULL) {
            *rows[got].flag = true;
        } else if (*rows[got].text == NULL) {
            *rows[got].text = optarg;
        } else {
            return CC_FAIL(err, CC_ERR_USAGE, "--%s is given twice", rows[got].name);
        }
    }
    return true;
}

int cc_cli_fail_on_files(const cc_error *err) {
    bool refused = err->code == CC_ERR_UNTRUSTED || cc_cli_is_malformed(err);
    return cc_cli_fail(err, refused ? CC_EXIT_REJECTED : CC_EXIT_USAGE);
}
