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

const struct sim_gid *sim_port_gid(bool roce, uint32_t index)
{
	if (!roce)
		return index ? NULL : &infiniband_gid;
	return index < sizeof(roce_gids) / sizeof(roce_gids[0]) ? &roce_gids[index] : NULL;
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
