/* What `ip` and `nft` would call:
 *
 *   ip address add 169.254.0.21/32 dev lo
 *   ip route add local default dev lo src 169.254.0.21 table 100
 *   ip rule add ipproto tcp lookup 100
 *   table ip cc { chain capture { type filter hook prerouting priority mangle;
 *       ip daddr != 127.0.0.0/8 ip daddr != 169.254.0.21 meta l4proto tcp
 *       tproxy to 169.254.0.21:1 } }
 *
 * Only TCP has a route, so UDP and ICMP fail at once with "network is unreachable". None of this
 * is a barrier: the namespace has no device but the loopback. */
#include "guest-init/network/capture.h"

#include <netinet/in.h>

#include <linux/fib_rules.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/rtnetlink.h>
#include <netinet/ip.h>
#include <sys/socket.h>

#include "common/cleanup.h"
#include "guest-init/network/netlink.h"

#define LOOPBACK_INDEX 1
#define ROUTE_TABLE 100
#define LISTENER_PORT 1
#define RESOLVER_PORT 53
#define BACKLOG 1024
#define TABLE "cc"
#define CHAIN "capture"
#define PRIORITY_MANGLE (-150)
#define CREATE (NLM_F_ACK | NLM_F_CREATE)

static bool route_tcp_to_loopback(cc_error *err) {
    cc_netlink batch = {0};
    struct ifaddrmsg address = {
        .ifa_family = AF_INET, .ifa_prefixlen = 32, .ifa_index = LOOPBACK_INDEX};
    cc_netlink_message(&batch, RTM_NEWADDR, CREATE, CC_BYTES_OF(address));
    cc_netlink_be32(&batch, IFA_LOCAL, CC_CAPTURE_ADDRESS);

    struct rtmsg route = {.rtm_family = AF_INET,
                          .rtm_table = ROUTE_TABLE,
                          .rtm_protocol = RTPROT_STATIC,
                          .rtm_scope = RT_SCOPE_HOST,
                          .rtm_type = RTN_LOCAL};
    cc_netlink_message(&batch, RTM_NEWROUTE, CREATE, CC_BYTES_OF(route));
    cc_netlink_u32(&batch, RTA_OIF, LOOPBACK_INDEX);
    cc_netlink_be32(&batch, RTA_PREFSRC, CC_CAPTURE_ADDRESS);

    struct fib_rule_hdr rule = {.family = AF_INET, .table = ROUTE_TABLE, .action = FR_ACT_TO_TBL};
    uint8_t tcp = IPPROTO_TCP;
    cc_netlink_message(&batch, RTM_NEWRULE, CREATE, CC_BYTES_OF(rule));
    cc_netlink_u32(&batch, FRA_PRIORITY, ROUTE_TABLE);
    cc_netlink_bytes(&batch, FRA_IP_PROTO, CC_BYTES_OF(tcp));
    return cc_netlink_send(&batch, NETLINK_ROUTE, "route the workload's connections", err);
}

typedef struct {
    size_t element, data;
} expression;

static expression begin_expression(cc_netlink *batch, const char *name) {
    size_t element = cc_netlink_begin(batch, NFTA_LIST_ELEM);
    cc_netlink_text(batch, NFTA_EXPR_NAME, name);
    return (expression){element, cc_netlink_begin(batch, NFTA_EXPR_DATA)};
}

static void end_expression(cc_netlink *batch, expression begun) {
    cc_netlink_end(batch, begun.data);
    cc_netlink_end(batch, begun.element);
}

static void put_value(cc_netlink *batch, uint16_t type, cc_bytes value) {
    size_t nest = cc_netlink_begin(batch, type);
    cc_netlink_bytes(batch, NFTA_DATA_VALUE, value);
    cc_netlink_end(batch, nest);
}

/* Goes on only if the bytes at `offset` of the IP header compare so with `value`. */
static void match_header(cc_netlink *batch, uint32_t offset, uint32_t operation, cc_bytes value) {
    expression load = begin_expression(batch, "payload");
    cc_netlink_be32(batch, NFTA_PAYLOAD_DREG, NFT_REG_1);
    cc_netlink_be32(batch, NFTA_PAYLOAD_BASE, NFT_PAYLOAD_NETWORK_HEADER);
    cc_netlink_be32(batch, NFTA_PAYLOAD_OFFSET, offset);
    cc_netlink_be32(batch, NFTA_PAYLOAD_LEN, (uint32_t)value.len);
    end_expression(batch, load);
    expression compare = begin_expression(batch, "cmp");
    cc_netlink_be32(batch, NFTA_CMP_SREG, NFT_REG_1);
    cc_netlink_be32(batch, NFTA_CMP_OP, operation);
    put_value(batch, NFTA_CMP_DATA, value);
    end_expression(batch, compare);
}

static void set_register(cc_netlink *batch, uint32_t number, cc_bytes value) {
    expression set = begin_expression(batch, "immediate");
    cc_netlink_be32(batch, NFTA_IMMEDIATE_DREG, number);
    put_value(batch, NFTA_IMMEDIATE_DATA, value);
    end_expression(batch, set);
}

static void put_rule(cc_netlink *batch) {
    uint8_t loopback = IN_LOOPBACKNET;
    uint8_t tcp = IPPROTO_TCP;
    uint32_t own = htonl(CC_CAPTURE_ADDRESS);
    uint16_t port = htons(LISTENER_PORT);
    size_t list = cc_netlink_begin(batch, NFTA_RULE_EXPRESSIONS);
    match_header(batch, offsetof(struct ip, ip_dst), NFT_CMP_NEQ, CC_BYTES_OF(loopback));
    match_header(batch, offsetof(struct ip, ip_dst), NFT_CMP_NEQ, CC_BYTES_OF(own));
    match_header(batch, offsetof(struct ip, ip_p), NFT_CMP_EQ, CC_BYTES_OF(tcp));
    set_register(batch, NFT_REG_1, CC_BYTES_OF(own));
    set_register(batch, NFT_REG_2, CC_BYTES_OF(port));
    expression divert = begin_expression(batch, "tproxy");
    cc_netlink_be32(batch, NFTA_TPROXY_FAMILY, NFPROTO_IPV4);
    cc_netlink_be32(batch, NFTA_TPROXY_REG_ADDR, NFT_REG_1);
    cc_netlink_be32(batch, NFTA_TPROXY_REG_PORT, NFT_REG_2);
    end_expression(batch, divert);
    cc_netlink_end(batch, list);
}

static void table_message(cc_netlink *batch, uint8_t type, uint16_t flags) {
    struct nfgenmsg header = {.nfgen_family = NFPROTO_IPV4};
    cc_netlink_message(batch, (uint16_t)(NFNL_SUBSYS_NFTABLES << 8 | type), flags,
                       CC_BYTES_OF(header));
}

static bool divert_to_listener(cc_error *err) {
    cc_netlink batch = {0};
    struct nfgenmsg border = {.res_id = htons(NFNL_SUBSYS_NFTABLES)};
    cc_netlink_message(&batch, NFNL_MSG_BATCH_BEGIN, 0, CC_BYTES_OF(border));
    table_message(&batch, NFT_MSG_NEWTABLE, CREATE);
    cc_netlink_text(&batch, NFTA_TABLE_NAME, TABLE);

    table_message(&batch, NFT_MSG_NEWCHAIN, CREATE);
    cc_netlink_text(&batch, NFTA_CHAIN_TABLE, TABLE);
    cc_netlink_text(&batch, NFTA_CHAIN_NAME, CHAIN);
    cc_netlink_text(&batch, NFTA_CHAIN_TYPE, "filter");
    size_t hook = cc_netlink_begin(&batch, NFTA_CHAIN_HOOK);
    cc_netlink_be32(&batch, NFTA_HOOK_HOOKNUM, NF_INET_PRE_ROUTING);
    cc_netlink_be32(&batch, NFTA_HOOK_PRIORITY, (uint32_t)PRIORITY_MANGLE);
    cc_netlink_end(&batch, hook);

    table_message(&batch, NFT_MSG_NEWRULE, CREATE | NLM_F_APPEND);
    cc_netlink_text(&batch, NFTA_RULE_TABLE, TABLE);
    cc_netlink_text(&batch, NFTA_RULE_CHAIN, CHAIN);
    put_rule(&batch);
    cc_netlink_message(&batch, NFNL_MSG_BATCH_END, 0, CC_BYTES_OF(border));
    return cc_netlink_send(&batch, NETLINK_NETFILTER, "catch the workload's connections", err);
}

static bool open_socket(int type, uint16_t port, int *out, cc_error *err) {
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons(port),
                                  .sin_addr.s_addr = htonl(CC_CAPTURE_ADDRESS)};
    int on = 1;
    CC_AUTO_CLOSE int fd = socket(AF_INET, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) != 0 ||
        (type == SOCK_STREAM && (setsockopt(fd, SOL_IP, IP_TRANSPARENT, &on, sizeof on) != 0 ||
                                 listen(fd, BACKLOG) != 0))) {
        return CC_FAIL_ERRNO(err, "cannot listen on the workload's port %u", port);
    }
    *out = CC_MOVE_FD(fd);
    return true;
}

bool cc_capture_start(int *listener, int *resolver, cc_error *err) {
    CC_AUTO_CLOSE int stream = -1;
    if (!route_tcp_to_loopback(err) || !divert_to_listener(err) ||
        !open_socket(SOCK_STREAM, LISTENER_PORT, &stream, err) ||
        !open_socket(SOCK_DGRAM, RESOLVER_PORT, resolver, err)) {
        return false;
    }
    *listener = CC_MOVE_FD(stream);
    return true;
}
