#include "host/home/home.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>

#define SOCKET_NAME "broker.sock"

static bool choose(cc_path *out, cc_error *err) {
    static const char *const choices[][2] = {
        {"CC_HOME", ""}, {"XDG_STATE_HOME", "/cc-sandbox"}, {"HOME", "/.local/state/cc-sandbox"}};
    for (size_t i = 0; i < CC_COUNT(choices); i++) {
        const char *base = getenv(choices[i][0]);
        if (base != NULL && base[0] != '\0') {
            return cc_path_format(out, err, "%s%s", base, choices[i][1]);
        }
    }
    return CC_FAIL(err, CC_ERR_USAGE, "no folder for state: set CC_HOME");
}

bool cc_home_find(cc_path *out, cc_error *err) {
    cc_path chosen;
    if (!choose(&chosen, err) || !cc_folder_make(chosen.text, 0700, err)) {
        return false;
    }
    struct stat status;
    if (realpath(chosen.text, out->text) == NULL || stat(out->text, &status) != 0) {
        return CC_FAIL_ERRNO(err, "cannot use %s", chosen.text);
    }
    return (status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0) ||
           CC_FAIL(err, CC_ERR_UNTRUSTED,
                   "another user can change %s: make it yours with mode 700, or set CC_HOME",
                   out->text);
}

bool cc_home_socket_open(const char *home, cc_home_socket *out, cc_error *err) {
    *out = (cc_home_socket){open(home, O_PATH | O_DIRECTORY | O_CLOEXEC), {.sun_family = AF_UNIX}};
    (void)snprintf(out->address.sun_path, sizeof out->address.sun_path,
                   "/proc/self/fd/%d/" SOCKET_NAME, out->folder);
    return out->folder >= 0 || CC_FAIL_ERRNO(err, "cannot open %s", home);
}

void cc_home_socket_drop(cc_home_socket *place) {
    cc_close(&place->folder);
}

bool cc_home_listen(const char *home, int *out, cc_error *err) {
    CC_AUTO(cc_home_socket) place = {.folder = -1};
    if (!cc_home_socket_open(home, &place, err)) {
        return false;
    }
    (void)unlink(place.address.sun_path);
    CC_AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&place.address, sizeof place.address) != 0 ||
        chmod(place.address.sun_path, 0600) != 0 || listen(fd, SOMAXCONN) != 0) {
        return CC_FAIL_ERRNO(err, "cannot listen on %s/" SOCKET_NAME, home);
    }
    *out = CC_MOVE_FD(fd);
    return true;
}

void cc_home_stop_listening(const char *home) {
    CC_AUTO_CLOSE int folder = open(home, O_PATH | O_DIRECTORY | O_CLOEXEC);
    (void)unlinkat(folder, SOCKET_NAME, 0);
}

bool cc_home_is_served(const char *home) {
    cc_error ignored;
    CC_AUTO(cc_home_socket) place = {.folder = -1};
    CC_AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return fd >= 0 && cc_home_socket_open(home, &place, &ignored) &&
           connect(fd, (struct sockaddr *)&place.address, sizeof place.address) == 0;
}

bool cc_home_peer_is_owner(int socket) {
    struct ucred peer;
    socklen_t len = sizeof peer;
    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &len) == 0 && peer.uid == geteuid();
}

static bool fail_running(const char *home, cc_error *err) {
    return CC_FAIL(err, CC_ERR_CONFLICT,
                   "a broker is running in %s: end it with `cc-sandbox broker stop`", home);
}

bool cc_home_lock(const char *home, int *out, cc_error *err) {
    CC_AUTO_CLOSE int folder = open(home, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 || flock(folder, LOCK_EX | LOCK_NB) != 0) {
        return errno == EWOULDBLOCK ? fail_running(home, err)
                                    : CC_FAIL_ERRNO(err, "cannot lock %s", home);
    }
    *out = CC_MOVE_FD(folder);
    return true;
}

/* A reservation is a read lock of fcntl(), which is apart from flock()'s and needs no file. */
bool cc_home_is_reserved(const char *home) {
    CC_AUTO_CLOSE int folder = open(home, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct flock range = {.l_type = F_WRLCK};
    return fcntl(folder, F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}

bool cc_home_reserve(const char *home, int *out, cc_error *err) {
    if (cc_home_is_reserved(home)) {
        return fail_running(home, err);
    }
    CC_AUTO_CLOSE int folder = open(home, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fcntl(folder, F_OFD_SETLK, &(struct flock){.l_type = F_RDLCK}) != 0) {
        return CC_FAIL_ERRNO(err, "cannot lock %s", home);
    }
    *out = CC_MOVE_FD(folder);
    return true;
}
