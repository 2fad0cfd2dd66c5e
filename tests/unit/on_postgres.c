/* Linked into each test of the broker, with --wrap. When $CC_TEST_POSTGRES has a server's URL, each
 * new home gets a config.json that names a schema of its own there. */
#include <libpq-fe.h>
#include <stdio.h>

#include "common/file.h"
#include "host/broker/state/database.h"
#include "tests/unit/unit.h"

bool real_open(const char *home, cc_database **out,
               cc_error *err) __asm__("__real_cc_database_open");
bool wrap_open(const char *home, cc_database **out,
               cc_error *err) __asm__("__wrap_cc_database_open");

static void make_schema(const char *url, const char *name) {
    char sql[128];
    (void)snprintf(sql, sizeof sql, "SET synchronous_commit = on; CREATE SCHEMA %s", name);
    PGconn *server = PQconnectdb(url);
    PGresult *result = PQexec(server, sql);
    if (PQresultStatus(result) != PGRES_COMMAND_OK) {
        FAIL_TEST("%s", PQerrorMessage(server));
    }
    PQclear(result);
    PQfinish(server);
}

static void name_postgres(const char *home, const char *url) {
    static unsigned homes;
    cc_error err;
    cc_path path;
    ASSERT_OK(cc_path_format(&path, &err, "%s/config.json", home));
    if (access(path.text, F_OK) == 0) {
        return;
    }
    char name[64];
    (void)snprintf(name, sizeof name, "home_%d_%u", (int)getpid(), homes++);
    make_schema(url, name);
    CC_AUTO(json_t) *config = json_pack("{s:i, s:{s:o}}", "version", 1, "database", "url",
                                        json_sprintf("%s?options=-csearch_path%%3D%s", url, name));
    assert_int_equal(json_dump_file(config, path.text, 0), 0);
}

bool wrap_open(const char *home, cc_database **out, cc_error *err) {
    const char *url = getenv("CC_TEST_POSTGRES");
    if (url != NULL) {
        name_postgres(home, url);
    }
    return real_open(home, out, err);
}
