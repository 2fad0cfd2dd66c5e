#include "host/cli/login.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "common/text.h"
#include "host/cli/client.h"
#include "host/cli/input.h"
#include "host/cli/team.h"
#include "host/home/home.h"

#define FILE_NAME "login.json"
#define VERSION 1
#define FILE_MAX ((size_t)1 << 20)
#define KEY_MAX 256

static const char help[] =
    "Usage: cc-sandbox login URL [--ca-file FILE] [--json]\n"
    "       cc-sandbox login [--json]\n"
    "       cc-sandbox logout [--json]\n"
    "Makes later commands use a team's broker, with the API key from standard input. Without a\n"
    "URL, says who you are. `logout` forgets the keys; `cc-sandbox key revoke` ends one.\n"
    "To decide approvals too, log in a second time, with an approver key: it is kept beside the\n"
    "other, and used only for what needs a person. Let no agent read this $CC_HOME then.\n"
    "\n"
    "  --ca-file FILE  trust this CA, and no other, for the broker (default: the system's CAs)\n"
    "\n"
    "Example: cc-sandbox login https://sandbox.example.com:8443 --ca-file ca.pem < key.txt\n";

static bool is_url(const char *url) {
    static const char *const starts[] = {"https://",
                                         "http://127.0.0.1:", "http://localhost:", "http://[::1]:"};
    bool known = false;
    for (size_t i = 0; i < CC_COUNT(starts); i++) {
        known |= strncmp(url, starts[i], strlen(starts[i])) == 0;
    }
    return known && strpbrk(url, "@?# \\") == NULL && cc_text_is_printable(cc_bytes_of_text(url));
}

bool cc_login_read(const char *home, json_t **out, cc_error *err) {
    cc_path path;
    struct stat status;
    CC_AUTO(cc_buffer) text = {0};
    CC_AUTO(json_t) *login = NULL;
    if (!cc_path_format(&path, err, "%s/" FILE_NAME, home)) {
        return false;
    }
    if (stat(path.text, &status) != 0) {
        *out = NULL;
        return errno == ENOENT || CC_FAIL_ERRNO(err, "cannot read %s", path.text);
    }
    if ((status.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
        return CC_FAIL(err, CC_ERR_UNTRUSTED, "other users can reach the key in %s: chmod 600 it",
                       path.text);
    }
    if (!cc_file_read(path.text, FILE_MAX, &text, err) ||
        !cc_json_parse(cc_buffer_bytes(&text), path.text, &login, err)) {
        return false;
    }
    if (cc_json_integer(login, "version") != VERSION || !is_url(cc_json_text(login, "url"))) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "this release cannot use %s: log in again",
                       path.text);
    }
    *out = CC_MOVE(login);
    return true;
}

static bool read_key(json_t *login, cc_error *err) {
    CC_AUTO(cc_buffer) input = {0};
    if (!cc_input_secret("your API key", KEY_MAX, &input, err)) {
        return CC_FAIL_CONTEXT(err, "the key");
    }
    while (input.len > 0 && isspace(input.data[input.len - 1])) {
        cc_buffer_set_len(&input, input.len - 1);
    }
    cc_bytes key = cc_text_skip_bom(cc_buffer_bytes(&input));
    return key.len > 0 && cc_text_is_printable(key)
               ? cc_set_text(login, "key", (const char *)key.data, "the key", err)
               : CC_FAIL(err, CC_ERR_USAGE, "give the API key, alone, on standard input");
}

static bool read_ca(json_t *login, const char *path, cc_error *err) {
    CC_AUTO(cc_buffer) pem = {0};
    if (!cc_file_read(path, FILE_MAX / 2, &pem, err)) {
        return false;
    }
    const char *text = cc_buffer_text(&pem);
    return strstr(text, "BEGIN CERTIFICATE") != NULL && strstr(text, "PRIVATE KEY") == NULL
               ? cc_set_text(login, "ca", text, path, err)
               : CC_FAIL(err, CC_ERR_USAGE, "%s must hold certificates alone, in PEM", path);
}

static bool compose(const cc_team_arguments *given, json_t **out, cc_error *err) {
    const char *url = given->verb;
    size_t len = strlen(url);
    if (!is_url(url)) {
        return CC_FAIL(err, CC_ERR_USAGE,
                       "the URL is such as https://HOST:PORT; http:// is only for loopback");
    }
    return cc_json_pack(out, err, "{s:i, s:s%}", "version", VERSION, "url", url,
                        url[len - 1] == '/' ? len - 1 : len) &&
           (given->ca == NULL || read_ca(*out, given->ca, err)) && read_key(*out, err);
}

static bool save(const char *home, const json_t *login, cc_error *err) {
    cc_path path;
    CC_AUTO(cc_buffer) text = {0};
    return cc_path_format(&path, err, "%s/" FILE_NAME, home) &&
           cc_json_dump(login, JSON_INDENT(2), &text, err) &&
           cc_file_replace(path.text, cc_buffer_bytes(&text), 0600, err);
}

/* A login has a key of each kind, so that of the other kind stays if it is for the same broker. */
static bool keep_other_key(const char *home, json_t *login, bool approver, cc_error *err) {
    CC_AUTO(json_t) *earlier = NULL;
    cc_error ignored;
    if (approver &&
        json_object_set(login, CC_LOGIN_APPROVER_KEY, json_object_get(login, "key")) != 0) {
        return CC_FAIL_MEMORY(err);
    }
    if (!cc_login_read(home, &earlier, &ignored) ||
        strcmp(cc_json_text(earlier, "url"), cc_json_text(login, "url")) != 0 ||
        strcmp(cc_json_text(earlier, "ca"), cc_json_text(login, "ca")) != 0) {
        return true;
    }
    const char *member = approver ? "key" : CC_LOGIN_APPROVER_KEY;
    json_t *other = json_object_get(earlier, member);
    return other == NULL ||
           (approver && json_equal(other, json_object_get(earlier, CC_LOGIN_APPROVER_KEY))) ||
           json_object_set(login, member, other) == 0 || CC_FAIL_MEMORY(err);
}

/* Nothing is stored until the broker has accepted the key. */
static bool log_in(const cc_team_arguments *given, cc_error *err) {
    static const char *const columns[] = {"url", "tenant", "name", "role", "approver", NULL};
    cc_path home;
    CC_AUTO(json_t) *login = NULL;
    CC_AUTO(json_t) *user = NULL;
    CC_AUTO(cc_client) *client = NULL;
    bool fresh = given->verb[0] != '\0';
    if (given->count > 0) {
        return CC_FAIL(err, CC_ERR_USAGE,
                       "give the key on standard input: other users can read arguments");
    }
    if (!cc_home_find(&home, err) ||
        !(fresh ? compose(given, &login, err) : cc_login_read(home.text, &login, err))) {
        return false;
    }
    if (login == NULL) {
        return CC_FAIL(err, CC_ERR_NOT_FOUND, "not logged in: commands use the broker in %s",
                       home.text);
    }
    return cc_client_new_for(login, &client, err) &&
           cc_client_call(client, "GET", "/whoami", NULL, NULL, &user, err) &&
           (!fresh || (keep_other_key(home.text, login,
                                      json_is_true(json_object_get(user, "approver")), err) &&
                       save(home.text, login, err))) &&
           (json_object_get(login, CC_LOGIN_APPROVER_KEY) == NULL ||
            json_object_set_new(user, "approver", json_true()) == 0 || CC_FAIL_MEMORY(err)) &&
           cc_set_text(user, "url", cc_json_text(login, "url"), "the URL", err) &&
           cc_team_print(given, user, columns, err);
}

int cc_command_login(int argc, char **argv) {
    cc_error err;
    cc_team_arguments given;
    return cc_print_help(argc, argv, help) ||
                   (cc_team_parse(argc, argv, "c", &given, &err) && log_in(&given, &err))
               ? CC_STATUS_OK
               : cc_complain(&err);
}

static bool log_out(const cc_team_arguments *given, cc_error *err) {
    cc_path path;
    if (!cc_team_asks(given, "", 0)) {
        return CC_FAIL(err, CC_ERR_USAGE, "see `cc-sandbox logout --help`");
    }
    if (!cc_home_find(&path, err) || !cc_path_format(&path, err, "%s/" FILE_NAME, path.text)) {
        return false;
    }
    bool removed = unlink(path.text) == 0;
    if (!removed && errno != ENOENT) {
        return CC_FAIL_ERRNO(err, "cannot remove %s", path.text);
    }
    CC_AUTO(json_t) *result = json_pack("{s:b}", "wasLoggedIn", removed);
    return !given->json || cc_print_json(result, err);
}

int cc_command_logout(int argc, char **argv) {
    cc_error err;
    cc_team_arguments given;
    return cc_print_help(argc, argv, help) ||
                   (cc_team_parse(argc, argv, "", &given, &err) && log_out(&given, &err))
               ? CC_STATUS_OK
               : cc_complain(&err);
}
