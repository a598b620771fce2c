#include "sim/datagram.h"

#include <netinet/in.h>
#include <netinet/ip.h>
#include <string.h>

#include "sim/settings.h"

enum header_type {
	HEADER_GRH,
	HEADER_IPV6,
	HEADER_IPV4
};

enum {
	HAS_GRH = 1 << 4,
	AV_GLOBAL = 1 << 30,
	NEXT_HEADER_IBA = 0x1b,
	/* The base and datagram transport headers and the ICRC; RoCE v2 adds UDP's. */
	TRANSPORT_BYTES = 12 + 8 + 4,
	UDP_BYTES = 8,
};

static enum header_type header_type(const struct sim_gid *gid)
{
	if (!gid || gid->type != IBV_GID_TYPE_ROCE_V2)
		return HEADER_GRH;
	return gid->raw[0] ? HEADER_IPV6 : HEADER_IPV4;
}

uint8_t sim_route_flags(bool global, uint8_t gid_index, uint8_t service_level)
{
	/* RoCE has the kind of header where InfiniBand has the service level. */
	if (sim_settings.roce)
		return HAS_GRH | header_type(sim_port_gid(true, gid_index));
	return (global ? HAS_GRH : 0) | (service_level & 0xf);
}

/* It takes the last 20 of the 40 bytes, and libibverbs knows it by its checksum. */
static void write_ipv4(const struct mlx5_wqe_av *av, const struct sim_gid *source,
		       uint16_t payload_bytes, uint8_t *grh)
{
	union {
		struct iphdr ip;
		uint16_t words[sizeof(struct iphdr) / 2];
	} header = { .ip = {
			     .version = 4,
			     .ihl = 5,
			     .tos = av->tclass,
			     .tot_len = htobe16(sizeof(struct iphdr) + payload_bytes),
			     .ttl = av->hop_limit,
			     .protocol = IPPROTO_UDP,
		     } };
	uint32_t sum = 0;

	memcpy(&header.ip.saddr, source->raw + 12, sizeof(header.ip.saddr));
	memcpy(&header.ip.daddr, av->rgid + 12, sizeof(header.ip.daddr));
	for (size_t i = 0; i < sizeof(header) / 2; i++)
		sum += header.words[i];
	sum = (sum & 0xffff) + (sum >> 16);
	header.ip.check = (uint16_t) ~(sum + (sum >> 16));
	memset(grh, 0, SIM_GRH_BYTES);
	memcpy(grh + SIM_GRH_BYTES - sizeof(header), &header, sizeof(header));
}

static void write_header(const struct mlx5_wqe_av *av, const struct sim_gid *source,
			 const struct sim_message *message, uint8_t *grh)
{
	enum header_type type = header_type(source);
	uint16_t payload_bytes = (uint16_t)((message->data->length + 3) / 4 * 4 + TRANSPORT_BYTES +
					    (message->opcode == MLX5_OPCODE_SEND_IMM ? 4 : 0) +
					    (type == HEADER_GRH ? 0 : UDP_BYTES));
	struct ibv_grh header = {
		.version_tclass_flow = htobe32(6U << 28 | (uint32_t)av->tclass << 20 |
					       (be32toh(av->grh_gid_fl) & 0xfffff)),
		.paylen = htobe16(payload_bytes),
		.next_hdr = type == HEADER_GRH ? NEXT_HEADER_IBA : IPPROTO_UDP,
		.hop_limit = av->hop_limit,
	};

	if (type == HEADER_IPV4) {
		write_ipv4(av, source, payload_bytes, grh);
		return;
	}
	memcpy(header.sgid.raw, source->raw, sizeof(header.sgid));
	memcpy(header.dgid.raw, av->rgid, sizeof(header.dgid));
	memcpy(grh, &header, sizeof(header));
}

bool sim_datagram_address(const struct mlx5_wqe_av *av, uint32_t own_qkey,
			  uint8_t grh[SIM_GRH_BYTES], struct sim_message *message)
{
	/* A compact vector ends after the LID. */
	bool extended = be32toh(av->dqp_dct) & MLX5_EXTENDED_UD_AV;
	uint32_t route = extended ? be32toh(av->grh_gid_fl) : 0;
	bool global = extended && (sim_settings.roce || route & AV_GLOBAL);
	uint8_t gid_index = (uint8_t)(route >> 20);
	const struct sim_gid *source = sim_port_gid(sim_settings.roce, gid_index);
	uint32_t qkey = be32toh(av->key.qkey.qkey);

	if (!source || !sim_port_reached(be16toh(av->rlid), global ? av->rgid : NULL))
		return false;
	message->target_qpn = be32toh(av->dqp_dct) & 0xffffff;
	message->route_flags = sim_route_flags(global, gid_index, av->stat_rate_sl);
	if (message->qp_type == SIM_QPT_DCI) {
		message->dc_key = be64toh(av->key.dc_key);
		return true;
	}
	/* A key with its top bit set stands for the QP's own. */
	message->qkey = qkey >> 31 ? own_qkey : qkey;
	message->packets = 1;
	if (global) {
		write_header(av, source, message, grh);
		message->grh = grh;
	}
	return true;
}
