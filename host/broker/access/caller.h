/* Who is asking, once the server has checked it. */
#ifndef CC_BROKER_ACCESS_CALLER_H
#define CC_BROKER_ACCESS_CALLER_H

#include <stdbool.h>
#include <string.h>
#include <time.h>

#define CC_ACCOUNT_NAME_SIZE 64
#define CC_KEY_ID_SIZE 17
#define CC_OWNER_TENANT "default"
#define CC_OWNER_USER "owner"

/* Each role may do all that the ones before it may. */
typedef enum {
    CC_ROLE_NONE,
    CC_ROLE_MEMBER,
    CC_ROLE_ADMIN,    /* Of one tenant. */
    CC_ROLE_OPERATOR, /* Manages tenants and the broker, but sees no other tenant's sandboxes. */
} cc_role;

typedef struct {
    char tenant[CC_ACCOUNT_NAME_SIZE];
    char user[CC_ACCOUNT_NAME_SIZE];
    cc_role role;
    /* The broker's own Unix user, on its socket. Only this caller may name commands and files of
     * the broker's machine, or choose a TEE that the broker was not given. */
    bool local;
    bool approver;               /* The key is an approver key: see approver.h. */
    char key_id[CC_KEY_ID_SIZE]; /* Of the key that was shown, or "". */
    time_t expires_at;           /* Of that key; 0 if it has no end. */
} cc_caller;

/* Whether the caller may see and use a sandbox or snapshot of that tenant and user. A sandbox acts
 * with its creator's secrets, so a member reaches only their own, and an admin all of the tenant's.
 * What a caller may not use is "not found", and is left out of lists. */
static inline bool cc_caller_may_use(const cc_caller *caller, const char *tenant,
                                     const char *user) {
    return caller->role >= CC_ROLE_MEMBER && strcmp(caller->tenant, tenant) == 0 &&
           (caller->role >= CC_ROLE_ADMIN || strcmp(caller->user, user) == 0);
}

#endif
