#include "host/broker/receipts/record.h"

#include <string.h>

#include "common/clock.h"
#include "host/broker/audit/chain.h"
#include "host/broker/policy/policy.h"

/* Longer than any --evidence-age, so a pooled guest that was silent for this long is gone. */
#define UNCLAIMED_KEPT_MS ((int64_t)8 * 24 * 3600 * 1000)

/* Within a transaction. Adds the digest of the sandbox's rights, unless it is the latest. */
static bool note_policy(cc_database *database, const cc_subject *subject, cc_error *err) {
    CC_AUTO(cc_rights) *rights = NULL;
    CC_AUTO(json_t) *latest = NULL;
    char digest[CC_RIGHTS_DIGEST_SIZE];
    return cc_rights_load(database, subject, &rights, err) &&
           cc_rights_digest(rights, digest, err) &&
           cc_database_get(database,
                           "SELECT ordinal, sha256 FROM receipt_policies WHERE sandbox = $1 "
                           "ORDER BY ordinal DESC LIMIT 1",
                           json_pack("[s]", subject->sandbox), &latest, err) &&
           (strcmp(digest, cc_json_text(latest, "sha256")) == 0 ||
            cc_database_run(database, "INSERT INTO receipt_policies VALUES ($1, $2, $3, $4)",
                            json_pack("[s I I s]", subject->sandbox,
                                      cc_json_integer(latest, "ordinal") + 1,
                                      (json_int_t)cc_unix_ms(), digest),
                            NULL, err));
}

bool cc_receipts_begin(cc_database *database, const cc_subject *subject, cc_error *err) {
    CC_AUTO(json_t) *line = NULL;
    CC_AUTO(cc_buffer) text = {0};
    CC_AUTO(cc_transaction) transaction = {0};
    return cc_json_pack(&line, err, "{s:s, s:s, s:s, s:s, s:s?, s:s, s:s, s:s}", "type", "sandbox",
                        "sandbox", subject->sandbox, "tenant_id", subject->tenant, "user_id",
                        subject->user, "thread_id", subject->thread, "lineage", subject->lineage,
                        "image", subject->image, "image_id", subject->image_id) &&
           cc_json_dump(line, JSON_COMPACT, &text, err) &&
           cc_transaction_begin(&transaction, database, CC_COMMIT_LAZY, err) &&
           cc_database_run(database, "INSERT INTO receipts VALUES ($1, $2, $3, $4, 0)",
                           json_pack("[ssss]", subject->sandbox, subject->tenant, subject->user,
                                     cc_buffer_text(&text)),
                           NULL, err) &&
           cc_transaction_commit(&transaction, err);
}

static bool keep_collateral(cc_database *database, json_t *items, cc_error *err) {
    const char *digest = NULL;
    json_t *base64 = NULL;
    json_object_foreach (items, digest, base64) {
        if (!cc_database_run(
                database, "INSERT INTO receipt_collateral VALUES ($1, $2) ON CONFLICT DO NOTHING",
                json_pack("[s O]", digest, base64), NULL, err)) {
            return false;
        }
    }
    return true;
}

static bool keep_boot(cc_database *database, const cc_subject *subject, const json_t *line,
                      json_int_t event_id, cc_error *err) {
    CC_AUTO(cc_buffer) text = {0};
    json_int_t now_ms = cc_unix_ms();
    return cc_json_dump(line, JSON_COMPACT, &text, err) &&
           cc_database_run(database,
                           "INSERT INTO receipt_boots VALUES ($1, $2, $3, $4, $5) "
                           "ON CONFLICT (launch_id) DO UPDATE SET attested_ms = $4, "
                           "sandbox = COALESCE(receipt_boots.sandbox, excluded.sandbox)",
                           json_pack("[s s? I I s]", cc_json_text(line, "launch_id"),
                                     subject->sandbox, event_id, now_ms, cc_buffer_text(&text)),
                           NULL, err) &&
           (subject->sandbox != NULL
                ? note_policy(database, subject, err)
                : cc_database_run(
                      database,
                      "DELETE FROM receipt_boots WHERE sandbox IS NULL AND attested_ms < $1",
                      json_pack("[I]", now_ms - UNCLAIMED_KEPT_MS), NULL, err));
}

bool cc_receipts_attested(cc_database *database, const cc_subject *subject,
                          const cc_receipt_boot *boot, const cc_receipt_attestation *attestation,
                          json_t *items, cc_error *err) {
    cc_chain_link verdict;
    CC_AUTO(json_t) *boot_line = NULL;
    CC_AUTO(json_t) *line = NULL;
    CC_AUTO(cc_buffer) text = {0};
    return cc_chain_head(database, &verdict, err) && cc_receipt_boot_write(boot, &boot_line, err) &&
           keep_boot(database, subject, boot_line, verdict.event_id, err) &&
           keep_collateral(database, items, err) &&
           cc_receipt_attestation_write(attestation, &line, err) &&
           cc_json_dump(line, JSON_COMPACT, &text, err) &&
           cc_database_run(database, "INSERT INTO receipt_attestations VALUES ($1, $2, $3)",
                           json_pack("[s I s]", cc_json_text(boot_line, "launch_id"),
                                     (json_int_t)verdict.event_id, cc_buffer_text(&text)),
                           NULL, err);
}

bool cc_receipts_claimed(cc_database *database, const cc_subject *subject,
                         const uint8_t launch_id[CC_LAUNCH_ID_SIZE], cc_error *err) {
    CC_AUTO(json_t) *row = NULL;
    return cc_database_get(
               database,
               "UPDATE receipt_boots SET sandbox = $1 "
               "WHERE launch_id = $2 AND (sandbox IS NULL OR sandbox = $1) RETURNING launch_id",
               json_pack("[s o]", subject->sandbox,
                         cc_json_hex((cc_bytes){launch_id, CC_LAUNCH_ID_SIZE})),
               &row, err) &&
           (row != NULL ||
            CC_FAIL(err, CC_ERR_INTERNAL, "the pooled guest's evidence is not on record")) &&
           note_policy(database, subject, err);
}

bool cc_receipts_collateral(cc_database *database, const char *digest, json_t **out,
                            cc_error *err) {
    CC_AUTO(json_t) *row = NULL;
    if (!cc_database_get(database, "SELECT base64 FROM receipt_collateral WHERE sha256 = $1",
                         json_pack("[s]", digest), &row, err)) {
        return false;
    }
    *out = json_incref(json_object_get(row, "base64"));
    return *out != NULL || CC_FAIL(err, CC_ERR_SYSTEM, "the collateral %s is lost", digest);
}

bool cc_receipts_latest(cc_database *database, const char *launch_id, json_t **line,
                        cc_error *err) {
    CC_AUTO(json_t) *row = NULL;
    return cc_database_get(database,
                           "SELECT line FROM receipt_attestations WHERE launch_id = $1 "
                           "ORDER BY event_id DESC LIMIT 1",
                           json_pack("[s]", launch_id), &row, err) &&
           (cc_json_parse(cc_bytes_of_text(cc_json_text(row, "line")), "its line", line, err) ||
            CC_FAIL(err, CC_ERR_SYSTEM, "the guest's evidence is not on record: %s", err->message));
}

bool cc_receipts_end(cc_database *database, const cc_subject *subject, cc_error *err) {
    CC_AUTO(cc_transaction) transaction = {0};
    CC_AUTO(json_t) *row = NULL;
    return cc_transaction_begin(&transaction, database, CC_COMMIT_LAZY, err) &&
           cc_database_get(database,
                           "UPDATE receipts SET ended = 1 WHERE sandbox = $1 AND ended = 0 "
                           "RETURNING sandbox",
                           json_pack("[s]", subject->sandbox), &row, err) &&
           (row == NULL || note_policy(database, subject, err)) &&
           cc_transaction_commit(&transaction, err);
}
