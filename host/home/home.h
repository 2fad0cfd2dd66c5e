/* $CC_HOME, where a broker keeps its state and its socket. */
#ifndef CC_HOST_HOME_H
#define CC_HOST_HOME_H

#include <sys/un.h>

#include "common/file.h"

/* $CC_HOME, or cc-sandbox in the XDG state folder, as an absolute path. Creates it, and refuses
 * one that another user could change. */
CC_MUST_USE bool cc_home_find(cc_path *out, cc_error *err);

/* The socket's address. It goes through a descriptor of the folder, since a socket's path is
 * limited to 107 bytes. `CC_AUTO(cc_home_socket) place = {.folder = -1};` */
typedef struct {
    int folder;
    struct sockaddr_un address;
} cc_home_socket;

CC_MUST_USE bool cc_home_socket_open(const char *home, cc_home_socket *out, cc_error *err);
void cc_home_socket_drop(cc_home_socket *place);

/* Replaces the socket in `home` with a listening one. */
CC_MUST_USE bool cc_home_listen(const char *home, int *out, cc_error *err);
void cc_home_stop_listening(const char *home);

bool cc_home_is_served(const char *home);

/* Whether the process at the other end of a Unix socket is this user's. */
bool cc_home_peer_is_owner(int socket);

/* Takes the lock that a broker holds while it runs, or fails with CC_ERR_CONFLICT. */
CC_MUST_USE bool cc_home_lock(const char *home, int *out, cc_error *err);

/* A broker that was started by hand reserves the home while *out is open, so that an embedded one
 * gives way. It fails with CC_ERR_CONFLICT if the home is reserved already. */
CC_MUST_USE bool cc_home_reserve(const char *home, int *out, cc_error *err);
bool cc_home_is_reserved(const char *home);

#endif
