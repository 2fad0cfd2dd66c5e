#include "host/cli/workspace/scope.h"

#include <dirent.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host/cli/workspace/git.h"

#define SETTINGS_MAX ((size_t)1 << 20)
#define LINKS_MAX 40 /* As Linux follows. */

CC_DEFINE_DROP(DIR, closedir)

static bool add_names(json_t *set, cc_bytes names, size_t skipped, cc_error *err) {
    for (const char *name; (name = cc_take_name(&names)) != NULL;) {
        if (strlen(name) > skipped &&
            json_object_set_new_nocheck(set, name + skipped, json_true()) != 0) {
            return CC_FAIL_MEMORY(err);
        }
    }
    return true;
}

/* Git's answer to `words`, as one line. */
static bool ask_line(const cc_git *git, const char *const *words, cc_path *out, cc_error *err) {
    CC_AUTO(cc_buffer) text = {0};
    return cc_git_ask(git, words, (cc_bytes){0}, &text, err) &&
           cc_path_format(out, err, "%.*s", text.len == 0 ? 0 : (int)text.len - 1,
                          cc_buffer_text(&text));
}

static bool guard_absolute(cc_scope *scope, const char *path, cc_error *err) {
    size_t len = strlen(scope->folder.text);
    if (strncmp(path, scope->folder.text, len) != 0 || (path[len] != '/' && path[len] != '\0')) {
        return true;
    }
    return path[len] == '\0'
               ? CC_FAIL(err, CC_ERR_USAGE, "%s holds git's hooks or settings itself", path)
               : json_array_append_new(scope->guarded, json_string_nocheck(path + len + 1)) == 0 ||
                     CC_FAIL_MEMORY(err);
}

/* Guards a path as it is spelt, and where it leads. It need not exist yet. */
static bool guard_path(cc_scope *scope, const char *base, const char *path, cc_error *err) {
    cc_path spelt;
    cc_path real;
    while (strncmp(path, "./", 2) == 0) {
        path += 2;
    }
    if (!cc_path_format(&spelt, err, "%s%s%s", path[0] == '/' ? "" : base,
                        path[0] == '/' ? "" : "/", path)) {
        return false;
    }
    const char *rest = spelt.text + strlen(spelt.text);
    /* The longest start of it that exists is resolved. */
    for (cc_path start = spelt; realpath(start.text, real.text) == NULL;) {
        char *slash = strrchr(start.text, '/');
        if (slash == start.text) {
            return true;
        }
        *slash = '\0';
        rest = spelt.text + (slash - start.text);
    }
    return (strstr(spelt.text, "/..") != NULL || guard_absolute(scope, spelt.text, err)) &&
           cc_path_format(&real, err, "%s%s", real.text, rest) &&
           guard_absolute(scope, real.text, err);
}

/* Also each link on the way to it, and the end of a link that dangles. */
static bool guard(cc_scope *scope, const char *base, const char *path, cc_error *err) {
    cc_path folder;
    cc_path name;
    bool done = cc_path_format(&folder, err, "%s", base) &&
                cc_path_format(&name, err, "%s", path) && guard_path(scope, base, path, err);
    for (int links = 0; done && links < LINKS_MAX; links++) {
        cc_path link;
        if (!cc_path_format(&link, err, "%s/%s", name.text[0] == '/' ? "" : folder.text,
                            name.text)) {
            return false;
        }
        name = (cc_path){""};
        if (readlink(link.text, name.text, sizeof name.text - 1) < 0) {
            break;
        }
        char *slash = strrchr(link.text, '/');
        *slash = '\0';
        cc_path real;
        done = (realpath(link.text, folder.text) != NULL ||
                CC_FAIL_ERRNO(err, "cannot find %s", link.text)) &&
               cc_path_format(&real, err, "%s/%s", folder.text, slash + 1) &&
               guard_absolute(scope, real.text, err) &&
               guard_path(scope, folder.text, name.text, err);
    }
    return done;
}

/* A hook is often a link to a script in the tree. Husky keeps its hooks in DIR/_, and they run
 * DIR's. */
static bool guard_hooks(cc_scope *scope, const cc_git *git, cc_error *err) {
    cc_path hooks;
    if (!ask_line(git, (const char *[]){"rev-parse", "--git-path", "hooks", NULL}, &hooks, err)) {
        return false;
    }
    size_t len = strlen(hooks.text);
    len -= len > 1 && hooks.text[len - 1] == '/';
    len -= len > 2 && strncmp(hooks.text + len - 2, "/_", 2) == 0 ? 2 : 0;
    hooks.text[len] = '\0';
    if (!guard(scope, git->folder, hooks.text, err) ||
        (hooks.text[0] != '/' && !cc_path_format(&hooks, err, "%s/%s", git->folder, hooks.text))) {
        return false;
    }
    CC_AUTO(DIR) *folder = opendir(hooks.text);
    for (struct dirent *hook; folder != NULL && (hook = readdir(folder)) != NULL;) {
        if (hook->d_name[0] != '.' && !guard(scope, hooks.text, hook->d_name, err)) {
            return false;
        }
    }
    return true;
}

/* Each setting is "file:ORIGIN", then "KEY", a line feed and "VALUE". */
static bool guard_settings(cc_scope *scope, const cc_git *git, const char *top, cc_error *err) {
    CC_AUTO(cc_buffer) list = {0};
    if (!cc_git_ask(git, (const char *[]){"config", "--list", "--show-origin", "-z", NULL},
                    (cc_bytes){0}, &list, err)) {
        return false;
    }
    cc_bytes rest = cc_buffer_bytes(&list);
    for (const char *origin, *setting;
         (origin = cc_take_name(&rest)) != NULL && (setting = cc_take_name(&rest)) != NULL;) {
        if (strncmp(origin, "file:", 5) != 0) {
            continue;
        }
        origin += 5;
        const char *included = strncmp(setting, "include", 7) == 0 ? strchr(setting, '\n') : NULL;
        cc_path beside;
        if (!guard(scope, top, origin, err) ||
            !cc_path_format(&beside, err, "%s/%s", origin[0] == '/' ? "" : top, origin)) {
            return false;
        }
        *strrchr(beside.text, '/') = '\0';
        bool in_home = included != NULL && strncmp(included, "\n~/", 3) == 0;
        if (included != NULL && !(in_home ? guard(scope, getenv("HOME") ?: "/", included + 3, err)
                                          : guard(scope, beside.text, included + 1, err))) {
            return false;
        }
    }
    return true;
}

bool cc_scope_open(cc_scope *scope, const char *folder, json_t *excluded, cc_error *err) {
    *scope = (cc_scope){.excluded = json_incref(excluded),
                        .guarded = json_array(),
                        .nested = json_array(),
                        .tracked = json_object(),
                        .ignored = json_object()};
    cc_path inside;
    if (!cc_path_format(&inside, err, "%s/.", folder) ||
        realpath(inside.text, scope->folder.text) == NULL) {
        return CC_FAIL_ERRNO(err, "cannot use the workspace %s", folder);
    }
    cc_git git = {.folder = scope->folder.text};
    if (!ask_line(&git, (const char *[]){"rev-parse", "--is-inside-work-tree", NULL}, &inside,
                  err)) {
        return strstr(err->message, "not a git repository") != NULL &&
               guard_settings(scope, &git, scope->folder.text, err);
    }
    if (strcmp(inside.text, "true") != 0) {
        return CC_FAIL(err, CC_ERR_USAGE, "%s is git's own folder: name a work tree", folder);
    }
    cc_path top;
    CC_AUTO(cc_buffer) tracked = {0};
    return ask_line(&git, (const char *[]){"rev-parse", "--show-prefix", NULL}, &scope->prefix,
                    err) &&
           ask_line(&git, (const char *[]){"rev-parse", "--show-toplevel", NULL}, &top, err) &&
           cc_git_ask(&git, (const char *[]){"ls-files", "-z", NULL}, (cc_bytes){0}, &tracked,
                      err) &&
           add_names(scope->tracked, cc_buffer_bytes(&tracked), 0, err) &&
           guard_hooks(scope, &git, err) && guard_settings(scope, &git, top.text, err);
}

void cc_scope_drop(cc_scope *scope) {
    json_decref(CC_MOVE(scope->excluded));
    json_decref(CC_MOVE(scope->guarded));
    json_decref(CC_MOVE(scope->nested));
    json_decref(CC_MOVE(scope->tracked));
    json_decref(CC_MOVE(scope->ignored));
}

/* A pattern matches from the start of any part of the path, and covers all below. */
static bool is_excluded(const cc_scope *scope, const char *path) {
    for (size_t i = 0; i < json_array_size(scope->excluded); i++) {
        const char *pattern = json_string_value(json_array_get(scope->excluded, i));
        cc_path plain;
        pattern += strncmp(pattern, "./", 2) == 0 ? 2 : 0;
        size_t len = strlen(pattern);
        (void)snprintf(plain.text, sizeof plain.text, "%.*s",
                       (int)(len - (len > 0 && pattern[len - 1] == '/')), pattern);
        for (const char *part = path; part != NULL; part = strchr(part, '/')) {
            part += *part == '/';
            if (fnmatch(plain.text, part, FNM_PATHNAME | FNM_LEADING_DIR) == 0) {
                return true;
            }
        }
    }
    return false;
}

/* Also as Windows and macOS would read the name: git-apply(1) refuses those too. */
static bool has_git_folder(const char *path) {
    for (const char *part = path; part != NULL; part = strpbrk(part, "/\\")) {
        part += *part == '/' || *part == '\\';
        size_t len = strncasecmp(part, ".git", 4) == 0    ? 4
                     : strncasecmp(part, "git~1", 5) == 0 ? 5
                                                          : 0;
        if (len > 0 && strchr("/\\:", part[len + strspn(part + len, ". ")]) != NULL) {
            return true;
        }
    }
    return false;
}

/* The length of FOLDER if `path` is FOLDER/`name`, else 0. */
static size_t parent_of(const char *path, const char *name) {
    const char *slash = strrchr(path, '/');
    return slash != NULL && strcmp(slash + 1, name) == 0 ? (size_t)(slash - path) : 0;
}

bool cc_scope_skips(void *context, const char *path) {
    cc_scope *scope = context;
    size_t len = parent_of(path, ".git") + parent_of(path, "HEAD");
    if (len > 0 && json_array_append_new(scope->nested, json_stringn_nocheck(path, len)) != 0) {
        json_decref(CC_MOVE(scope->nested));
    }
    return is_excluded(scope, path);
}

static bool guard_repository(cc_scope *scope, const char *folder, cc_error *err) {
    cc_git git = {.folder = folder};
    cc_path own;
    if (!ask_line(&git, (const char *[]){"rev-parse", "--absolute-git-dir", NULL}, &own, err)) {
        return true; /* Where git does not work, it runs no hook. */
    }
    bool is_bare = strcmp(own.text, folder) == 0;
    cc_path top;
    return guard_path(scope, folder, own.text, err) &&
           (is_bare ||
            !ask_line(&git, (const char *[]){"rev-parse", "--show-toplevel", NULL}, &top, err) ||
            (guard_hooks(scope, &git, err) && guard_settings(scope, &git, top.text, err)));
}

bool cc_scope_guard_nested(cc_scope *scope, cc_error *err) {
    for (size_t i = 0; i < json_array_size(scope->nested); i++) {
        const char *name = json_string_value(json_array_get(scope->nested, i));
        cc_path folder;
        if (!has_git_folder(name) &&
            (!cc_path_format(&folder, err, "%s/%s", scope->folder.text, name) ||
             !guard_repository(scope, folder.text, err))) {
            return false;
        }
    }
    return scope->nested != NULL || CC_FAIL_MEMORY(err);
}

/* Without a header or a credential helper, and without what stands before the @ of a web URL. */
static bool append_without_credentials(const char *line, cc_buffer *out, cc_error *err) {
    const char *key = line + strspn(line, " \t");
    if (strncasecmp(key, "extraheader", 11) == 0 || strncasecmp(key, "helper", 6) == 0) {
        return true;
    }
    for (const char *url;
         (url = strcasestr(line, "http")) != NULL && (url = strstr(url, "://")) != NULL;) {
        const char *authority = url + 3;
        const char *at = memrchr(authority, '@', strcspn(authority, "/ \t\"\n"));
        if (!cc_buffer_printf(out, err, "%.*s", (int)(authority - line), line)) {
            return false;
        }
        line = at == NULL ? authority : at + 1;
    }
    return cc_buffer_printf(out, err, "%s\n", line);
}

bool cc_scope_replace(void *context, const char *path, cc_buffer *contents, bool *replaced,
                      cc_error *err) {
    const cc_scope *scope = context;
    const char *git_folder = strncmp(path, ".git/", 5) == 0 ? path : strstr(path, "/.git/");
    const char *name = git_folder == NULL ? "" : strrchr(path, '/') + 1;
    *replaced = (strcmp(name, "config") == 0 || strcmp(name, "config.worktree") == 0);
    cc_path whole;
    CC_AUTO(cc_buffer) text = {0};
    if (!*replaced) {
        return true;
    }
    if (!cc_path_format(&whole, err, "%s/%s", scope->folder.text, path) ||
        !cc_file_read(whole.text, SETTINGS_MAX, &text, err)) {
        return false;
    }
    char *rest = (char *)text.data;
    for (char *line; rest != NULL && *rest != '\0' && (line = strsep(&rest, "\n")) != NULL;) {
        if (!append_without_credentials(line, contents, err)) {
            return false;
        }
    }
    return true;
}

/* Git refuses to be asked about a path that leads through a link here. */
static bool leads_through_link(const cc_scope *scope, const char *name) {
    cc_path path;
    cc_error ignored;
    struct stat status;
    if (!cc_path_format(&path, &ignored, "%s/%s", scope->folder.text, name)) {
        return true;
    }
    for (char *slash; (slash = strrchr(path.text + strlen(scope->folder.text) + 1, '/')) != NULL;) {
        *slash = '\0';
        if (lstat(path.text, &status) == 0 && S_ISLNK(status.st_mode)) {
            return true;
        }
    }
    return false;
}

bool cc_scope_learn_ignored(cc_scope *scope, const char *own_repository, cc_bytes names,
                            cc_error *err) {
    CC_AUTO(cc_buffer) question = {0};
    CC_AUTO(cc_buffer) answer = {0};
    for (const char *name; (name = cc_take_name(&names)) != NULL;) {
        bool can_ask = strncmp(name, "./", 2) == 0 && cc_path_stays_inside(name + 2) &&
                       !leads_through_link(scope, name);
        if (can_ask && !cc_buffer_append(
                           &question, (cc_bytes){(const uint8_t *)name, strlen(name) + 1}, err)) {
            return false;
        }
    }
    /* The .gitignore files of the repository's folders above count too. */
    cc_path top;
    size_t len = strlen(scope->folder.text) - strlen(scope->prefix.text);
    cc_git git = {scope->folder.text, own_repository, 1};
    return cc_path_format(&top, err, "%.*s/", (int)len, scope->folder.text) &&
           cc_git_ask(&git,
                      (const char *[]){"--work-tree", top.text, "check-ignore", "--no-index",
                                       "--stdin", "-z", NULL},
                      cc_buffer_bytes(&question), &answer, err) &&
           add_names(scope->ignored, cc_buffer_bytes(&answer), 2, err);
}

/* Whether one is the other or lies below it. A link in place of a parent would move a guarded path.
 */
static bool overlap(const char *a, const char *b) {
    size_t len = strlen(a) < strlen(b) ? strlen(a) : strlen(b);
    return strncasecmp(a, b, len) == 0 && strchr("/", a[len]) != NULL &&
           strchr("/", b[len]) != NULL;
}

cc_path_fate cc_scope_fate(const cc_scope *scope, const char *path) {
    /* With a HEAD, a folder of any name can be a repository, whose settings git would obey. */
    bool withheld = strcmp(path, "HEAD") == 0 || parent_of(path, "HEAD") > 0 ||
                    has_git_folder(path) || is_excluded(scope, path);
    for (size_t i = 0; !withheld && i < json_array_size(scope->guarded); i++) {
        withheld = overlap(json_string_value(json_array_get(scope->guarded, i)), path);
    }
    return withheld ? CC_PATH_WITHHELD
           : json_object_get(scope->ignored, path) != NULL &&
                   json_object_get(scope->tracked, path) == NULL
               ? CC_PATH_IGNORED
               : CC_PATH_RETURNS;
}
