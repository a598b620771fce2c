#include "sim/port.h"

#include <string.h>

#include "sim/settings.h"

/* clang-format off */
#define LINK_LOCAL { 0xfe, 0x80, [8] = 0x02, 'S', 'I', 'M', [15] = 1 }
#define MAPPED_IPV4 { [10] = 0xff, 0xff, 192, 0, 2, 1 }
/* clang-format on */

static const struct sim_gid infiniband_gid = { LINK_LOCAL, IBV_GID_TYPE_IB };

/* In the order in which Linux fills the table of a port with one IPv4 address. */
static const struct sim_gid roce_gids[] = {
	{ LINK_LOCAL, IBV_GID_TYPE_ROCE_V1 },
	{ LINK_LOCAL, IBV_GID_TYPE_ROCE_V2 },
	{ MAPPED_IPV4, IBV_GID_TYPE_ROCE_V1 },
	{ MAPPED_IPV4, IBV_GID_TYPE_ROCE_V2 },
};

/* The default partition, another as a full member, and a third as a limited one. */
static const uint16_t pkeys[] = { 0xffff, 0x8002, 0x0003 };

struct sim_rate sim_port_rate(double gbps)
{
	/* Of two links with one rate, the first is the usual one. */
	static const struct {
		uint8_t bit, lanes;
	} widths[] = { { 2, 4 }, { 16, 2 }, { 1, 1 }, { 4, 8 } };
	static const struct {
		uint32_t bit;
		double lane_gbps;
		const char *name;
	} speeds[] = { { 1, 2.5, "SDR" },   { 2, 5, "DDR" },	{ 4, 10, "QDR" },
		       { 16, 14, "FDR" },   { 32, 25, "EDR" },	{ 64, 50, "HDR" },
		       { 128, 100, "NDR" }, { 256, 200, "XDR" } };
	struct sim_rate best = { 1, 1, 1, "SDR" };
	double best_gbps = 0;

	for (size_t w = 0; w < sizeof(widths) / sizeof(widths[0]); w++) {
		for (size_t s = 0; s < sizeof(speeds) / sizeof(speeds[0]); s++) {
			const double link_gbps = widths[w].lanes * speeds[s].lane_gbps;

			if (link_gbps > gbps || link_gbps <= best_gbps)
				continue;
			best = (struct sim_rate){ widths[w].bit, speeds[s].bit, widths[w].lanes,
						  speeds[s].name };
			best_gbps = link_gbps;
		}
	}
	return best;
}

const struct sim_gid *sim_port_gid(bool roce, uint32_t index)
{
	if (!roce)
		return index ? NULL : &infiniband_gid;
	return index < sizeof(roce_gids) / sizeof(roce_gids[0]) ? &roce_gids[index] : NULL;
}

uint16_t sim_port_pkey_count(bool roce)
{
	return roce ? 1 : sizeof(pkeys) / sizeof(pkeys[0]);
}

uint16_t sim_port_pkey(bool roce, uint32_t index)
{
	return index < sim_port_pkey_count(roce) ? pkeys[index] : 0;
}

bool sim_port_pkeys_match(uint32_t a, uint32_t b)
{
	return a == b && sim_port_pkey(sim_settings.roce, a) & 0x8000;
}

bool sim_port_reached(uint16_t dlid, const uint8_t *dgid)
{
	const struct sim_gid *gid;

	if (!sim_settings.roce && dlid != SIM_LID)
		return false;
	if (!dgid)
		return !sim_settings.roce;
	for (uint32_t i = 0; (gid = sim_port_gid(sim_settings.roce, i)); i++) {
		if (!memcmp(gid->raw, dgid, sizeof(gid->raw)))
			return true;
	}
	return false;
}
