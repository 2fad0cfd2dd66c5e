#include "host/broker/egress/connection.h"

#include <inttypes.h>
#include <string.h>
#include <sys/socket.h>

#include "host/broker/egress/answer.h"

#define CONNECT_TIMEOUT_MS 10000 /* For each address. */
#define CONNECT_ATTEMPTS 3
#define DENIALS_MAX ((size_t)8 << 10)

static const cc_metric decisions = {
    "cc_egress_decisions_total",
    "Connections dialled for workloads, and connections and requests denied.", "decision"};

bool cc_connection_new(cc_egress_session *session, int stream, uint32_t dialled, uint16_t port,
                       cc_connection **out, cc_error *err) {
    CC_AUTO_CLOSE int fd = stream;
    cc_connection *connection = malloc(sizeof *connection);
    if (connection == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    *connection = (cc_connection){.session = session,
                                  .dialled = dialled,
                                  .port = port,
                                  .client = {.fd = CC_MOVE_FD(fd)},
                                  .server = {.fd = -1}};
    (void)pthread_mutex_lock(&session->lock);
    session->connections[session->connection_count++] = connection;
    (void)pthread_mutex_unlock(&session->lock);
    *out = connection;
    return true;
}

void cc_connection_free(cc_connection *connection) {
    cc_egress_session *session = connection->session;
    cc_connection_hang_up(connection, NULL);
    (void)pthread_mutex_lock(&session->lock);
    for (size_t i = 0; i < session->connection_count; i++) {
        if (session->connections[i] == connection) {
            session->connections[i] = session->connections[--session->connection_count];
        }
    }
    cc_wire_drop(&connection->client);
    free(connection);
    OPENSSL_thread_stop(); /* Now, since the process may exit as soon as it is counted out. */
    (void)pthread_cond_broadcast(&session->changed);
    (void)pthread_mutex_unlock(&session->lock);
}

bool cc_connection_is_by_address(const cc_connection *connection) {
    cc_address address;
    return cc_address_parse(connection->host, &address);
}

cc_destination cc_connection_destination(const cc_connection *connection) {
    return (cc_destination){.host = connection->host,
                            .port = connection->port,
                            .address = connection->server.fd < 0 ? NULL : &connection->address};
}

bool cc_connection_spend(cc_connection *connection, cc_error *err) {
    cc_egress *egress = connection->session->egress;
    connection->wait_s = cc_rates_spend(&egress->rates, connection->session->subject.sandbox,
                                        egress->per_minute, cc_monotonic_ns());
    return connection->wait_s == 0 ||
           CC_FAIL(err, CC_ERR_LIMIT,
                   "a sandbox makes at most %" PRIu64 " connections and requests a minute (the "
                   "broker's egress.requests_per_minute): try again in %u s",
                   egress->per_minute, connection->wait_s);
}

unsigned cc_connection_status(const cc_connection *connection, const cc_error *cause) {
    return connection->wait_s > 0 ? 429 : cc_answer_status(cause);
}

static bool connect_to(cc_connection *connection, const cc_address *address, cc_error *err) {
    const cc_egress_session *session = connection->session;
    char text[INET6_ADDRSTRLEN];
    cc_audit_event event = {.subject = &session->subject,
                            .tool = "egress.connect",
                            .decision = CC_DECISION_ALLOW,
                            .effect = CC_EFFECT_EXTERNAL,
                            .detail = cc_address_format(address, text),
                            .host = connection->host,
                            .port = connection->port};
    if (!cc_audit_write(&session->broker->state, &event, &connection->ticket, err)) {
        return false;
    }
    cc_metrics_count(session->broker->metrics, &decisions, "allow", 1);
    connection->address = *address;
    if (!cc_outside_connect(address, connection->port, cc_deadline_in(CONNECT_TIMEOUT_MS),
                            &connection->server.fd, err) ||
        (connection->client.tls != NULL &&
         !cc_outside_start_tls(session->egress->outside, connection->host, &connection->server,
                               cc_deadline_in(CONNECT_TIMEOUT_MS), err))) {
        cc_connection_hang_up(connection, err);
        return false;
    }
    return true;
}

/* The name is resolved once, and the address that was judged is the one dialled, so a name that
 * changes its answer gains nothing. */
bool cc_connection_dial(cc_connection *connection, const cc_guard *guard, const cc_destination *to,
                        cc_error *err) {
    const cc_outside *outside = connection->session->egress->outside;
    cc_resolved resolved;
    if (!cc_connection_spend(connection, err) ||
        !cc_outside_resolve(outside, connection->host, &resolved, err) ||
        (cc_connection_is_by_address(connection) && !cc_guard_protects(guard, connection->host) &&
         !cc_guard_check_address(guard, outside, &resolved.addresses[0], err))) {
        return false;
    }
    size_t attempts = 0;
    for (size_t i = 0; i < resolved.count && attempts < CONNECT_ATTEMPTS; i++) {
        cc_destination at = *to;
        at.address = &resolved.addresses[i];
        bool inspect = false;
        cc_error refusal;
        if (!cc_rights_check_network(guard->rights, &at, &inspect,
                                     attempts == 0 ? err : &refusal)) {
            (void)cc_address_format(at.address, connection->refused);
            continue;
        }
        connection->refused[0] = '\0';
        if (inspect && at.method == NULL) {
            connection->needs_inspection = true;
            return CC_FAIL(err, CC_ERR_UNTRUSTED, CC_ONLY_HTTP, connection->host);
        }
        if (connect_to(connection, &resolved.addresses[i], err)) {
            return true;
        }
        attempts++;
    }
    return false;
}

void cc_connection_hang_up(cc_connection *connection, const cc_error *cause) {
    cc_wire_drop(&connection->server);
    cc_audit_finish_with(&connection->session->broker->state, &connection->ticket, cause);
}

bool cc_connection_review(const cc_connection *connection, const cc_flow *flow, cc_error *err) {
    CC_AUTO(cc_guard) guard = {0};
    if (connection->session->ending) {
        return CC_FAIL(err, CC_ERR_UNAVAILABLE, "the sandbox or the broker stopped");
    }
    return cc_guard_load(&guard, connection->session, err) &&
           cc_guard_check_flow(&guard, flow, err);
}

static void remember(cc_connection *connection, const char *reason) {
    cc_egress_session *session = connection->session;
    cc_buffer *lines = &session->denials;
    char now[CC_TIME_SIZE];
    cc_error ignored;
    (void)pthread_mutex_lock(&session->lock);
    bool added = cc_buffer_printf(lines, &ignored, "%s %s:%u %s\n", cc_time_format(time(NULL), now),
                                  connection->host, connection->port, reason);
    while (added && lines->len > DENIALS_MAX) {
        cc_buffer_consume(lines, strcspn(cc_buffer_text(lines), "\n") + 1);
    }
    (void)pthread_mutex_unlock(&session->lock);
}

void cc_connection_deny(cc_connection *connection, cc_audit_event event, const cc_error *cause) {
    const cc_egress_session *session = connection->session;
    event.subject = &session->subject;
    event.tool = event.method == NULL ? "egress.connect" : "egress.request";
    event.effect = CC_EFFECT_EXTERNAL;
    event.host = connection->host;
    event.port = connection->port;
    event.detail = connection->refused[0] == '\0' ? NULL : connection->refused;
    /* A reason may quote the workload, which may hold a released secret. */
    CC_AUTO(cc_grants) *grants = NULL;
    CC_AUTO(cc_buffer) reason = {0};
    cc_error logged;
    bool redacted = false;
    if (cc_grants_load(session->broker, &session->subject, &grants, &logged) &&
        cc_grants_scrub(grants, cause->message, &reason, &redacted, &logged)) {
        cc_error_set(&logged, cause->code, "%s", cc_buffer_text(&reason));
    }
    event.redacted = event.redacted || redacted;
    (void)cc_audit_deny(&session->broker->state, &event, &logged);
    cc_metrics_count(session->broker->metrics, &decisions, "deny", 1);
    remember(connection, logged.message);
}

void cc_connections_end(cc_egress_session *session) {
    session->ending = true;
    (void)pthread_mutex_lock(&session->lock);
    for (size_t i = 0; i < session->connection_count; i++) {
        (void)shutdown(session->connections[i]->client.fd, SHUT_RDWR);
    }
    while (session->connection_count > 0) {
        (void)pthread_cond_wait(&session->changed, &session->lock);
    }
    (void)pthread_mutex_unlock(&session->lock);
}
