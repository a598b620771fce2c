/* rdma_cm's addresses: which are the device's, who holds a port, and the path between two ends. */
#ifndef SIM_CM_ADDRESS_H
#define SIM_CM_ADDRESS_H

#include <netinet/in.h>
#include <rdma/rdma_user_cm.h>
#include <stdbool.h>
#include <stdint.h>

enum {
	/* As Linux gives RoCE paths: 4.096 us times two to this power. */
	SIM_CM_PACKET_LIFETIME = 16,
};

/* Both families keep the family and the port in the same place. */
union sim_cm_address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

bool sim_cm_address_is_ip(const union sim_cm_address *address);
bool sim_cm_address_is_wildcard(const union sim_cm_address *address);
/* Whether it is an address of this machine, or the one in the port's GID table. */
bool sim_cm_address_is_local(const union sim_cm_address *address);
/* Ports are not compared. */
bool sim_cm_address_equal(const union sim_cm_address *a, const union sim_cm_address *b);
/* Makes a wildcard the loopback address of its family. */
void sim_cm_address_fill(union sim_cm_address *address);

/* A socket that holds no port, or a negative errno. */
int sim_cm_socket(void);
/* The socket holds the port until it is closed. For port 0 a free one is chosen and stored. */
int sim_cm_port_take(int socket, uint16_t port_space, in_port_t *port);
/* -ECONNREFUSED if nobody of this user listens there. */
int sim_cm_port_call(int socket, uint16_t port_space, in_port_t port);
bool sim_cm_peer_is_same_user(int socket);

/* The path from the port to itself, as a connection of this address family takes it. */
struct ib_user_path_rec sim_cm_path(sa_family_t family, uint8_t type_of_service);
struct ib_uverbs_ah_attr sim_cm_address_vector(sa_family_t family, uint8_t type_of_service);

#endif
