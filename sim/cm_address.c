/*
 * A port is the name of an abstract Unix socket. So it belongs to a network namespace, as the
 * kernel's ports do, and is free again when its process dies. Nothing is sent over IP.
 */
#include "sim/cm_address.h"

#include <errno.h>
#include <ifaddrs.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "sim/clock.h"
#include "sim/fabric.h"
#include "sim/port.h"
#include "sim/settings.h"

enum {
	/* Linux's default range. */
	FIRST_EPHEMERAL_PORT = 32768,
	EPHEMERAL_PORTS = 28232,
	GID_INDEX_IPV6 = 1,
	GID_INDEX_IPV4 = 3,
	SELECTOR_EXACTLY = 2,
	DEFAULT_PKEY = 0xffff,
	ROCE_HOP_LIMIT = 64,
};

bool sim_cm_address_is_ip(const union sim_cm_address *address)
{
	return address->any.sa_family == AF_INET || address->any.sa_family == AF_INET6;
}

bool sim_cm_address_is_wildcard(const union sim_cm_address *address)
{
	if (address->any.sa_family == AF_INET6)
		return IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr);
	return address->v4.sin_addr.s_addr == htonl(INADDR_ANY);
}

bool sim_cm_address_equal(const union sim_cm_address *a, const union sim_cm_address *b)
{
	if (a->any.sa_family != b->any.sa_family)
		return false;
	if (a->any.sa_family == AF_INET6)
		return IN6_ARE_ADDR_EQUAL(&a->v6.sin6_addr, &b->v6.sin6_addr);
	return a->v4.sin_addr.s_addr == b->v4.sin_addr.s_addr;
}

void sim_cm_address_fill(union sim_cm_address *address)
{
	if (!sim_cm_address_is_wildcard(address))
		return;
	if (address->any.sa_family == AF_INET6)
		address->v6.sin6_addr = in6addr_loopback;
	else
		address->v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
}

static bool is_always_local(const union sim_cm_address *address)
{
	const uint8_t *gid = sim_port_gid(true, GID_INDEX_IPV4)->raw;

	if (address->any.sa_family == AF_INET6)
		return IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
	return ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET ||
	       !memcmp(&address->v4.sin_addr, gid + 12, sizeof(address->v4.sin_addr));
}

bool sim_cm_address_is_local(const union sim_cm_address *address)
{
	bool found = is_always_local(address);
	struct ifaddrs *interfaces;

	if (found || getifaddrs(&interfaces))
		return found;
	for (const struct ifaddrs *each = interfaces; each && !found; each = each->ifa_next)
		found = each->ifa_addr &&
			sim_cm_address_equal(address, (const union sim_cm_address *)each->ifa_addr);
	freeifaddrs(interfaces);
	return found;
}

int sim_cm_socket(void)
{
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	return fd < 0 ? -errno : fd;
}

static socklen_t name_port(uint16_t port_space, in_port_t port, struct sockaddr_un *name)
{
	int length;

	*name = (struct sockaddr_un){ .sun_family = AF_UNIX };
	length = snprintf(name->sun_path + 1, sizeof(name->sun_path) - 1,
			  "mlx5trace-sim/%" PRIx64 "/%#x/%u", sim_fabric_id, port_space,
			  ntohs(port));
	return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

static int take(int socket, uint16_t port_space, in_port_t port)
{
	struct sockaddr_un name;
	socklen_t length = name_port(port_space, port, &name);

	return bind(socket, (struct sockaddr *)&name, length) ? -errno : 0;
}

int sim_cm_port_take(int socket, uint16_t port_space, in_port_t *port)
{
	uint64_t start = sim_now_ns();

	if (*port)
		return take(socket, port_space, *port);
	for (uint32_t i = 0; i < EPHEMERAL_PORTS; i++) {
		in_port_t choice = htons(FIRST_EPHEMERAL_PORT + (start + i) % EPHEMERAL_PORTS);
		int ret = take(socket, port_space, choice);

		if (!ret)
			*port = choice;
		if (ret != -EADDRINUSE)
			return ret;
	}
	return -EADDRNOTAVAIL;
}

/* An abstract name has no permissions, so each end checks who the other is. */
bool sim_cm_peer_is_same_user(int socket)
{
	struct ucred peer;
	socklen_t length = sizeof(peer);

	return !getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &length) &&
	       peer.uid == geteuid();
}

int sim_cm_port_call(int socket, uint16_t port_space, in_port_t port)
{
	struct sockaddr_un name;
	socklen_t length = name_port(port_space, port, &name);

	if (connect(socket, (struct sockaddr *)&name, length))
		return -errno;
	return sim_cm_peer_is_same_user(socket) ? 0 : -ECONNREFUSED;
}

static uint8_t gid_index(sa_family_t family)
{
	if (!sim_settings.roce)
		return 0;
	return family == AF_INET6 ? GID_INDEX_IPV6 : GID_INDEX_IPV4;
}

struct ib_user_path_rec sim_cm_path(sa_family_t family, uint8_t type_of_service)
{
	const struct sim_gid *gid = sim_port_gid(sim_settings.roce, gid_index(family));
	struct ib_user_path_rec path = {
		.dlid = htobe16(sim_settings.roce ? 0 : SIM_LID),
		.slid = htobe16(sim_settings.roce ? 0 : SIM_LID),
		.reversible = 1,
		.mtu = IBV_MTU_4096,
		.pkey = htobe16(DEFAULT_PKEY),
		.hop_limit = sim_settings.roce ? ROCE_HOP_LIMIT : 0,
		.traffic_class = sim_settings.roce ? type_of_service : 0,
		.numb_path = 1,
		.mtu_selector = SELECTOR_EXACTLY,
		.rate_selector = SELECTOR_EXACTLY,
		.rate = IBV_RATE_100_GBPS,
		.packet_life_time_selector = SELECTOR_EXACTLY,
		.packet_life_time = SIM_CM_PACKET_LIFETIME,
	};

	memcpy(path.sgid, gid->raw, sizeof(path.sgid));
	memcpy(path.dgid, gid->raw, sizeof(path.dgid));
	return path;
}

struct ib_uverbs_ah_attr sim_cm_address_vector(sa_family_t family, uint8_t type_of_service)
{
	struct ib_user_path_rec path = sim_cm_path(family, type_of_service);
	struct ib_uverbs_ah_attr vector = {
		.dlid = be16toh(path.dlid),
		.static_rate = path.rate,
		.is_global = sim_settings.roce,
		.port_num = SIM_PORT,
	};

	if (vector.is_global) {
		memcpy(vector.grh.dgid, path.dgid, sizeof(path.dgid));
		vector.grh.sgid_index = gid_index(family);
		vector.grh.hop_limit = path.hop_limit;
		vector.grh.traffic_class = path.traffic_class;
	}
	return vector;
}
