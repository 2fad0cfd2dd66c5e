/* config.json's "database" (docs/database.md), as libpq's parameters. */
#ifndef CC_BROKER_POSTGRES_SETTINGS_H
#define CC_BROKER_POSTGRES_SETTINGS_H

#include "common/json.h"

#define CC_DATABASE_URL_VARIABLE "CC_DATABASE_URL"
#define CC_POSTGRES_CONNECTIONS_MAX 64

/* `CC_AUTO(cc_postgres_settings) settings = {0};` */
typedef struct {
    json_t *parameters;        /* libpq's keywords and their values, but for the password. */
    const char *password_file; /* Or NULL. It is read for each connection, so it can change. */
    json_t *section;           /* Owns that text. */
    int connections;           /* One writes, and the others read. */
    int timeout_ms;
} cc_postgres_settings;

/* Whether the section or the environment asks for PostgreSQL. */
bool cc_postgres_is_named(const json_t *section);

/* An error never quotes the URL. */
CC_MUST_USE bool cc_postgres_settings_read(json_t *section, cc_postgres_settings *out,
                                           cc_error *err);
void cc_postgres_settings_drop(cc_postgres_settings *settings);

#endif
