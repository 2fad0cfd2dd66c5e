#include "host/broker/backup/command.h"

#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "host/broker/backup/backup.h"
#include "host/home/home.h"

#define MOVE "move-database"

static const char help[] =
    "Usage: cc-broker backup FOLDER [--json]\n"
    "       cc-broker restore FOLDER [--json]\n"
    "       cc-broker " MOVE " [--json]\n"
    "\n"
    "  backup         copies the database, as it is at one moment, and the files of $CC_HOME into\n"
    "                 a new folder. Brokers may be running. The folder holds the master key\n"
    "  restore        fills a new $CC_HOME, and its unused database, from such a folder. A\n"
    "                 config.json that is there is kept, and says which database\n"
    "  " MOVE "  copies state.db to the unused PostgreSQL database that config.json names\n"
    "\n"
    "Example: cc-broker backup /backups/monday\n"
    "         CC_HOME=/srv/new cc-broker restore /backups/monday\n";

bool cc_backup_is_command(const char *word) {
    return strcmp(word, "backup") == 0 || strcmp(word, "restore") == 0 || strcmp(word, MOVE) == 0;
}

static void print_summary(const char *command, const json_t *summary) {
    (void)printf("Copied %zu rows, with %zu audit events.\n",
                 (size_t)cc_json_integer(summary, "rows"),
                 (size_t)cc_json_integer(summary, "events"));
    if (json_is_false(json_object_get(summary, "storeIncluded"))) {
        (void)puts("The store that config.json names is not included: back that up now.");
    }
    (void)puts(strcmp(command, "backup") == 0 ? "The backup holds the master key: keep it secret."
               : strcmp(command, MOVE) == 0
                   ? "Start the broker, run `cc-sandbox audit verify`, then delete state.db.moved."
                   : "Start the broker, and run `cc-sandbox audit verify`.");
}

static bool run(const char *command, const char *folder, bool json, cc_error *err) {
    cc_path home;
    CC_AUTO(json_t) *summary = NULL;
    if (!cc_home_find(&home, err) ||
        !(folder == NULL                   ? cc_backup_move(home.text, &summary, err)
          : strcmp(command, "backup") == 0 ? cc_backup_make(home.text, folder, &summary, err)
                                           : cc_backup_restore(home.text, folder, &summary, err))) {
        return false;
    }
    if (!json) {
        print_summary(command, summary);
    } else if (json_dumpf(summary, stdout, JSON_INDENT(2)) != 0 || puts("") < 0) {
        return CC_FAIL_ERRNO(err, "cannot write the result");
    }
    return cc_json_integer(summary, "missing") == 0 ||
           CC_FAIL(err, CC_ERR_NOT_FOUND,
                   "the backup lacks %zu images or snapshots' objects that its database names. If "
                   "they were deleted while it ran, make another",
                   (size_t)cc_json_integer(summary, "missing"));
}

bool cc_backup_command(int argc, char **argv, cc_error *err) {
    static const struct option known[] = {
        {"json", no_argument, NULL, 'j'}, {"help", no_argument, NULL, 'h'}, {0}};
    bool json = false;
    int option = 0;
    while ((option = getopt_long(argc, argv, "h", known, NULL)) == 'j') {
        json = true;
    }
    if (option == 'h') {
        return fputs(help, stdout) >= 0 || CC_FAIL_ERRNO(err, "cannot write");
    }
    int folders = strcmp(argv[0], MOVE) != 0;
    return option == -1 && argc - optind == folders
               ? run(argv[0], argv[optind], json, err)
               : CC_FAIL(err, CC_ERR_USAGE, "%s takes %s folder: see `cc-broker %s --help`",
                         argv[0], folders == 1 ? "one" : "no", argv[0]);
}
