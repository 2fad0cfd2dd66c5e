#include "guest-init/supervisor/account.h"

#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>

#include "common/text.h"

#define DEFAULT_USER "user"
#define ID_MAX 65535
#define GROUPS_MAX 256

CC_DEFINE_DROP(FILE, fclose)

/* By name, or by `id` if that is NULL. The result lasts until the next search. */
static const struct passwd *find_user(const char *name, uid_t id) {
    CC_AUTO(FILE) *file = fopen("/etc/passwd", "re");
    for (const struct passwd *user; file != NULL && (user = fgetpwent(file)) != NULL;) {
        if (name == NULL ? user->pw_uid == id : strcmp(user->pw_name, name) == 0) {
            return user;
        }
    }
    return NULL;
}

static const struct group *find_group(const char *name, gid_t id) {
    CC_AUTO(FILE) *file = fopen("/etc/group", "re");
    for (const struct group *group; file != NULL && (group = fgetgrent(file)) != NULL;) {
        if (name == NULL ? group->gr_gid == id : strcmp(group->gr_name, name) == 0) {
            return group;
        }
    }
    return NULL;
}

static bool read_id(const char *text, unsigned *out) {
    cc_error ignored;
    uint64_t id = 0;
    bool is_number = cc_number_parse(text, "an id", 0, ID_MAX, &id, &ignored);
    *out = (unsigned)id;
    return is_number;
}

/* As in a container, a number needs no entry, and nor does root. */
static bool read_user(const char *name, cc_account *out, cc_error *err) {
    uid_t id = 0;
    bool is_number = read_id(name, &id);
    const struct passwd *user = find_user(is_number ? NULL : name, id);
    if (user == NULL && !is_number && strcmp(name, "root") != 0) {
        return CC_FAIL(err, CC_ERR_USAGE, "the image has no user %s", name);
    }
    (void)snprintf(out->name, sizeof out->name, "%s", user == NULL ? name : user->pw_name);
    out->uid = user == NULL ? id : user->pw_uid;
    out->gid = user == NULL ? 0 : user->pw_gid;
    bool has_home = user != NULL && user->pw_dir != NULL && user->pw_dir[0] == '/';
    return cc_path_format(&out->home, err, "%s", has_home ? user->pw_dir : "/");
}

static bool read_group(const char *name, gid_t *out, cc_error *err) {
    if (read_id(name, out)) {
        return true;
    }
    const struct group *group = find_group(name, 0);
    if (group == NULL) {
        return CC_FAIL(err, CC_ERR_USAGE, "the image has no group %s", name);
    }
    *out = group->gr_gid;
    return true;
}

bool cc_account_choose(const json_t *request, cc_account *out, cc_error *err) {
    const char *named = json_string_value(json_object_get(request, "user"));
    if (named == NULL) {
        named = json_string_value(json_object_get(json_object_get(request, "image"), "user"));
    }
    if (named == NULL) {
        return read_user(DEFAULT_USER, out, err) || read_user("root", out, err);
    }
    char user[2 * CC_ACCOUNT_NAME_SIZE];
    (void)snprintf(user, sizeof user, "%s", named);
    char *group = user;
    (void)strsep(&group, ":");
    return read_user(user, out, err) && (group == NULL || read_group(group, &out->gid, err));
}

bool cc_account_become(const cc_account *account, cc_error *err) {
    gid_t groups[GROUPS_MAX] = {account->gid};
    size_t count = 1;
    CC_AUTO(FILE) *file = fopen("/etc/group", "re");
    for (const struct group *group; file != NULL && (group = fgetgrent(file)) != NULL;) {
        for (char **member = group->gr_mem; *member != NULL && count < GROUPS_MAX; member++) {
            if (strcmp(*member, account->name) == 0 && group->gr_gid != account->gid) {
                groups[count++] = group->gr_gid;
            }
        }
    }
    return (setgroups(count, groups) == 0 && setgid(account->gid) == 0 &&
            setuid(account->uid) == 0) ||
           CC_FAIL_ERRNO(err, "cannot become %s", account->name);
}

static json_t *name_or_number(const char *name, unsigned id) {
    json_t *text = json_string(name);
    return text != NULL ? text : json_sprintf("%u", id);
}

json_t *cc_account_user_name(uid_t uid) {
    const struct passwd *user = find_user(NULL, uid);
    return name_or_number(user == NULL ? NULL : user->pw_name, uid);
}

json_t *cc_account_group_name(gid_t gid) {
    const struct group *group = find_group(NULL, gid);
    return name_or_number(group == NULL ? NULL : group->gr_name, gid);
}

bool cc_account_path(const cc_account *account, const char *base, const char *path, cc_path *out,
                     cc_error *err) {
    bool from_home = path[0] == '~' && (path[1] == '\0' || path[1] == '/');
    const char *start = from_home ? account->home.text : base;
    cc_path joined;
    if (!cc_path_format(&joined, err, "/%s/%s", path[0] == '/' ? "" : start, path + from_home)) {
        return CC_FAIL(err, CC_ERR_USAGE, "a path is at most %d bytes", PATH_MAX - 3);
    }
    char *end = out->text;
    char *rest = joined.text;
    for (const char *name; (name = strsep(&rest, "/")) != NULL;) {
        if (strcmp(name, "..") == 0) {
            while (end > out->text && *--end != '/') {
            }
        } else if (name[0] != '\0' && strcmp(name, ".") != 0) {
            *end = '/';
            end = stpcpy(end + 1, name);
        }
    }
    (void)stpcpy(end, end == out->text ? "/" : "");
    return true;
}
