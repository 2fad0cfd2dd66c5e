#include "host/broker/state/postgres/settings.h"

#include <arpa/inet.h>
#include <libpq-fe.h>
#include <string.h>

#define WHAT "config.json's \"database\""
#define TIMEOUT_MAX_SECONDS 86400

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value != NULL && value[0] != '\0' ? value : NULL;
}

bool cc_postgres_is_named(const json_t *section) {
    return json_object_size(section) > 0 || variable(CC_DATABASE_URL_VARIABLE) != NULL;
}

static bool set(json_t *parameters, const char *keyword, const char *value, cc_error *err) {
    return json_object_set_new(parameters, keyword, json_string(value)) == 0 ||
           CC_FAIL(err, CC_ERR_USAGE, "the database's %s is not UTF-8", keyword);
}

static bool parse_url(const char *url, json_t *parameters, cc_error *err) {
    PQconninfoOption *options = PQconninfoParse(url, NULL);
    bool parsed = options != NULL ||
                  CC_FAIL(err, CC_ERR_USAGE,
                          "the database's URL is not like postgresql://USER@HOST:PORT/DATABASE");
    for (size_t i = 0; parsed && options[i].keyword != NULL; i++) {
        parsed = options[i].val == NULL || options[i].val[0] == '\0' ||
                 set(parameters, options[i].keyword, options[i].val, err);
    }
    PQconninfoFree(options);
    return parsed;
}

static bool is_local_host(const char *host) {
    struct in_addr address;
    return host[0] == '/' || strcmp(host, "localhost") == 0 || strcmp(host, "::1") == 0 ||
           (inet_pton(AF_INET, host, &address) == 1 &&
            ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET);
}

/* An address or a service, even from libpq's variables, can lead elsewhere than the host's name. */
static bool is_local(const json_t *parameters) {
    CC_AUTO_FREE char *hosts = strdup(cc_json_text(parameters, "host"));
    bool local = hosts != NULL && json_object_get(parameters, "hostaddr") == NULL &&
                 json_object_get(parameters, "service") == NULL && variable("PGHOSTADDR") == NULL &&
                 variable("PGSERVICE") == NULL;
    for (char *rest = hosts; local && rest != NULL;) {
        local = is_local_host(strsep(&rest, ","));
    }
    return local;
}

static bool protect(json_t *parameters, const char *ca_file, cc_error *err) {
    if (json_object_get(parameters, "password") != NULL ||
        json_object_get(parameters, "sslpassword") != NULL) {
        return CC_FAIL(err, CC_ERR_USAGE,
                       "the database's URL has a password: put that in a file, and name the file "
                       "as \"password_file\" in " WHAT);
    }
    if (json_object_get(parameters, "host") == NULL) {
        return CC_FAIL(err, CC_ERR_USAGE,
                       "the database's URL names no host: for a socket, add ?host=FOLDER");
    }
    const char *mode = json_string_value(json_object_get(parameters, "sslmode"));
    bool local = is_local(parameters);
    if (!local && mode != NULL && strcmp(mode, "verify-full") != 0) {
        return CC_FAIL(err, CC_ERR_USAGE,
                       "a database on another machine needs sslmode=verify-full: take sslmode out "
                       "of the URL, and name the server's CA as \"ca_file\" in " WHAT);
    }
    (void)json_object_del(parameters, "application_name"); /* Brokers know each other by it. */
    /* libpq would take Kerberos's encryption in place of TLS. */
    return set(parameters, "gssencmode", "disable", err) &&
           (mode != NULL ||
            set(parameters, "sslmode", local && ca_file == NULL ? "prefer" : "verify-full", err)) &&
           (ca_file == NULL || set(parameters, "sslrootcert", ca_file, err));
}

bool cc_postgres_settings_read(json_t *section, cc_postgres_settings *out, cc_error *err) {
    const char *url = variable(CC_DATABASE_URL_VARIABLE);
    const char *ca_file = NULL;
    const char *password_file = NULL;
    int connections = 8;
    int seconds = 30;
    if (!cc_json_unpack(section, WHAT, err, "{s?s, s?s, s?s, s?i, s?i !}", "url", &url,
                        "password_file", &password_file, "ca_file", &ca_file, "connections",
                        &connections, "timeout_seconds", &seconds)) {
        return CC_FAIL(err, CC_ERR_USAGE, "%s", err->message);
    }
    if (url == NULL || connections < 2 || connections > CC_POSTGRES_CONNECTIONS_MAX ||
        seconds < 1 || seconds > TIMEOUT_MAX_SECONDS) {
        return CC_FAIL(err, CC_ERR_USAGE,
                       WHAT " needs a \"url\"; \"connections\" is from 2 to %d, and "
                            "\"timeout_seconds\" from 1 to %d",
                       CC_POSTGRES_CONNECTIONS_MAX, TIMEOUT_MAX_SECONDS);
    }
    CC_AUTO(json_t) *parameters = NULL;
    if (!cc_json_pack(&parameters, err, "{s:s, s:s, s:s, s:s, s:s}", "connect_timeout", "10",
                      "target_session_attrs", "primary", "keepalives_idle", "10",
                      "keepalives_interval", "5", "tcp_user_timeout", "20000") ||
        !parse_url(url, parameters, err) || !protect(parameters, ca_file, err) ||
        !set(parameters, "client_encoding", "UTF8", err)) {
        return false;
    }
    *out = (cc_postgres_settings){CC_MOVE(parameters), password_file, json_incref(section),
                                  connections, seconds * 1000};
    return true;
}

void cc_postgres_settings_drop(cc_postgres_settings *settings) {
    json_decref(settings->parameters);
    json_decref(settings->section);
    *settings = (cc_postgres_settings){0};
}
