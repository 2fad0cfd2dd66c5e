/* One secret in the database. Its values and everything that limits their use are one sealed
 * document, so an edit of the row can only break it. */
#ifndef CC_BROKER_SECRETS_STORED_H
#define CC_BROKER_SECRETS_STORED_H

#include "host/broker/secrets/values.h"
#include "host/broker/state/state.h"

#define CC_SECRET_NAME_MAX 128
#define CC_SECRET_VALUE_MAX ((size_t)64 << 10)
#define CC_SECRET_VERSIONS_KEPT 10
#define CC_SECRET_ID_PREFIX "sec_"

/* `CC_AUTO(cc_stored) record = {0};` */
typedef struct {
    const char *id, *tenant, *owner, *name;
    /* {settings, metadata, versions: [{version, createdAt, revoked, value}], current, revision,
     * revoked, createdAt, updatedAt}. A deleted secret has no versions. NULL if it does not open.
     */
    json_t *body;
    json_t *row; /* Owns the strings. */
} cc_stored;

void cc_stored_drop(cc_stored *record);

/* A new one, unsaved, with no setting and no version. */
CC_MUST_USE bool cc_stored_new(const char *tenant, const char *owner, const char *name,
                               cc_stored *out, cc_error *err);

/* From a row of secret_records. One that does not open is still read, so that it can be removed. */
CC_MUST_USE bool cc_stored_read(const cc_state *state, json_t *row, cc_stored *out, cc_error *err);
CC_MUST_USE bool cc_stored_check_intact(const cc_stored *record, cc_error *err);
CC_MUST_USE bool cc_stored_save(const cc_state *state, const cc_stored *record, cc_error *err);

/* Whose eyes to look with. An admin sees all of the tenant's. */
typedef struct {
    const char *tenant;
    const char *user;
    bool admin;
} cc_viewer;

/* `reference` is an id, NAME or OWNER:NAME, in any case. A bare name is the viewer's own secret if
 * there is one. What the viewer may not see is CC_ERR_NOT_FOUND. */
CC_MUST_USE bool cc_stored_find(const cc_state *state, const cc_viewer *viewer,
                                const char *reference, cc_stored *out, cc_error *err);

/* Whether the viewer owns it, was given a share, or is an admin. */
bool cc_stored_is_open_to(const cc_stored *record, const cc_viewer *viewer);

/* NULL if it is not set (settings.h). */
json_t *cc_stored_setting(const cc_stored *record, const char *key);
bool cc_stored_has_mode(const cc_stored *record, const char *mode);

/* A kept version, or NULL. Number 0 is the current one. */
json_t *cc_stored_version(const cc_stored *record, int64_t number);

/* Makes `value` the current version, and forgets the oldest if there are too many. */
CC_MUST_USE bool cc_stored_add_version(cc_stored *record, const char *value, cc_error *err);

#endif
