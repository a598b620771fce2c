/* The device's identity and limits, and the addresses of its one port. */
#ifndef SIM_PORT_H
#define SIM_PORT_H

#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdint.h>

#define SIM_DEVICE_NAME "mlx5_sim0"
#define SIM_DEVICE_FILE "/dev/infiniband/uverbs0"
/* Locally administered, with "SIM" in ASCII where a vendor's prefix would be. */
#define SIM_GUID UINT64_C(0x0253494d00000001)

enum {
	SIM_PORT = 1,
	SIM_LID = 1,
	SIM_GID_TABLE_LENGTH = 8,
	SIM_ECE_OPTIONS = 0x30000003, /* of the device's choosing: the bits are not published */
	SIM_MTU_BYTES = 4096,
	SIM_MAX_MESSAGE_BYTES = 1 << 30,
	SIM_MAX_QUEUE_DEPTH = 1 << 15,
	SIM_MAX_CQES = (1 << 22) - 1,
	SIM_MAX_READ_DEPTH = 16,
	SIM_COMPLETION_VECTORS = 8,
	SIM_MAX_SEND_WQE_BYTES = 1024,
	SIM_MAX_RECV_WQE_BYTES = 512,
};

struct sim_gid {
	uint8_t raw[16];
	enum ibv_gid_type type;
};

/* A link's width and speed, as in struct ibv_port_attr. */
struct sim_rate {
	uint8_t width;
	uint32_t speed;
	uint32_t lanes;
	const char *name;
};

/* The fastest that a standard has up to that rate; or, below them all, the slowest. */
struct sim_rate sim_port_rate(double gbps);

/* NULL for an empty entry, or one beyond the table. */
const struct sim_gid *sim_port_gid(bool roce, uint32_t index);

/* The table has no gaps, and this gives 0 beyond it. */
uint16_t sim_port_pkey(bool roce, uint32_t index);
uint16_t sim_port_pkey_count(bool roce);
/* Whether QPs with these two indexes hear each other: one partition, and one a full member. */
bool sim_port_pkeys_match(uint32_t a, uint32_t b);

/* Whether a packet with this destination reaches the port. dgid is NULL without a GRH. */
bool sim_port_reached(uint16_t dlid, const uint8_t *dgid);

#endif
