/* The brokers that share a database (docs/cluster.md). Each proves that it lives by counting up in
 * its row, and the others end its term when the count stands still. No clocks are compared.
 * broker->cluster is NULL for a broker that is alone. Any thread may use it. */
#ifndef CC_BROKER_CLUSTER_CLUSTER_H
#define CC_BROKER_CLUSTER_CLUSTER_H

#include "host/broker/broker.h"

#define CC_TERM_SIZE 33
#define CC_BROKER_NAME_SIZE 41
#define CC_BROKER_ADDRESS_SIZE 64
#define CC_BROKERS_MAX 256
#define CC_BEATS_PER_LEASE 10

/* A broker that cannot renew its lease serves on for this many, so that it rides out a restart of
 * the database. The others leave its running sandboxes alone for as many after its term's end. */
#define CC_GRACE_LEASES 3

typedef struct cc_cluster cc_cluster;

typedef struct {
    char term[CC_TERM_SIZE];
    char name[CC_BROKER_NAME_SIZE];
    char address[CC_BROKER_ADDRESS_SIZE];
    bool alive;
    bool overdue; /* Its term has been over for the whole grace. */
} cc_cluster_member;

typedef struct {
    size_t count;
    cc_cluster_member members[CC_BROKERS_MAX]; /* By name. */
} cc_roster;

/* Reads the section "cluster", and joins. That takes a lease's time if a broker of this name has
 * crashed. Without the section, *out stays NULL. `broker` has its state. */
CC_MUST_USE bool cc_cluster_open(const cc_broker *broker, cc_cluster **out, cc_error *err);

/* Ends this broker's term for good, so that the others need not wait for its lease. Only for the
 * thread that opened it. Both accept NULL. */
void cc_cluster_leave(cc_cluster *cluster);
void cc_cluster_free(cc_cluster *cluster);

/* Gives the current term, and says whether this broker may still act in it. For NULL, "" and yes.
 * It never waits for the database. */
bool cc_cluster_term(cc_cluster *cluster, char out[CC_TERM_SIZE]);

/* Within a transaction: fails unless the database has the term as alive. */
CC_MUST_USE bool cc_cluster_check_term(const cc_broker *broker, const char *term, cc_error *err);

/* These tell what the last beat saw. The first is all zero for a term that it did not see. */
cc_cluster_member cc_cluster_find(cc_cluster *cluster, const char *term);
void cc_cluster_roster(cc_cluster *cluster, cc_roster *out);

/* Whether this broker does the tidying that one should do for all. Yes for NULL. */
bool cc_cluster_leads(cc_cluster *cluster);

/* From a row of the table `brokers`. */
cc_cluster_member cc_cluster_member_of(const json_t *row);

/* These are fixed. */
int64_t cc_cluster_lease_ms(const cc_cluster *cluster);
int cc_cluster_listener(const cc_cluster *cluster);
SSL_CTX *cc_cluster_tls(const cc_cluster *cluster);

#endif
