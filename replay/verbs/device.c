#include "replay/verbs/device.h"

#define SIMULATED_NAME "mlx5_sim"
#define HOP_LIMIT 64
#define FULL_MEMBER 0x8000

static int fail_not_found(const char *name, struct ibv_device **list, int count,
			  struct mt_error *err)
{
	if (name)
		mt_error_set(err, "there is no RDMA device %s; there is", name);
	else
		mt_error_set(err, "no RDMA device has an active port; there is");
	for (int i = 0; i < count; i++)
		mt_error_set(err, "%s%s %s", err->text, i ? "," : "", ibv_get_device_name(list[i]));
	return -ENXIO;
}

static int find_port(struct mt_device *device, uint32_t wanted, struct ibv_port_attr *port,
		     struct mt_error *err)
{
	if (wanted > device->attr.phys_port_cnt)
		return mt_fail(err, ENXIO, "%s has no port %u", device->name, wanted);
	for (uint32_t i = 1; i <= device->attr.phys_port_cnt; i++) {
		device->port = (uint8_t)i;
		if ((!wanted || i == wanted) &&
		    !ibv_query_port(device->context, device->port, port) &&
		    port->state == IBV_PORT_ACTIVE)
			return 0;
	}
	if (wanted)
		return mt_fail(err, ENETDOWN, "port %u of %s is not active", wanted, device->name);
	return mt_fail(err, ENETDOWN, "%s has no active port; see ibv_devinfo", device->name);
}

/* RoCE v2 can be routed, and over IPv4 is what most fabrics are set up for. */
static int gid_merit(const struct ibv_gid_entry *entry)
{
	const uint8_t *raw = entry->gid.raw;
	const bool ipv4 = mt_all_zero(raw, 10) && raw[10] == 0xff && raw[11] == 0xff;
	const bool link_local = ipv4 ? raw[12] == 169 && raw[13] == 254 : raw[0] == 0xfe;

	return 1 + ipv4 + 2 * !link_local + 4 * (entry->gid_type == IBV_GID_TYPE_ROCE_V2);
}

static uint32_t best_gid(const struct mt_device *device, const struct ibv_port_attr *port)
{
	uint32_t best = 0;
	int best_merit = 0;

	for (int i = 0; i < MT_MIN(port->gid_tbl_len, UINT8_MAX + 1); i++) {
		struct ibv_gid_entry entry;

		if (!ibv_query_gid_ex(device->context, device->port, (uint32_t)i, &entry, 0) &&
		    gid_merit(&entry) > best_merit) {
			best = (uint32_t)i;
			best_merit = gid_merit(&entry);
		}
	}
	return best;
}

static int find_address(struct mt_device *device, const struct ibv_port_attr *port,
			uint32_t gid_index, struct mt_error *err)
{
	struct mt_port_address *address = &device->address;
	union ibv_gid gid = { 0 };

	address->lid = port->lid;
	address->mtu_bytes = 128U << port->active_mtu;
	address->ethernet = port->link_layer == IBV_LINK_LAYER_ETHERNET;
	address->global =
		address->ethernet || gid_index != MT_NONE || port->flags & IBV_QPF_GRH_REQUIRED;
	address->reads = (uint32_t)MT_MAX(device->attr.max_qp_init_rd_atom, 1);
	address->served_reads = (uint32_t)MT_MAX(device->attr.max_qp_rd_atom, 1);
	if (gid_index == MT_NONE)
		gid_index = address->ethernet ? best_gid(device, port) : 0;
	device->gid_index = (uint8_t)gid_index;
	if ((ibv_query_gid(device->context, device->port, (int)gid_index, &gid) ||
	     mt_all_zero(gid.raw, sizeof(gid.raw))) &&
	    address->global)
		return mt_fail(
			err, ENXIO,
			"port %u of %s has no GID %u; ibv_devinfo -v lists those for --gid-index",
			device->port, device->name, gid_index);
	memcpy(address->gid, gid.raw, sizeof(address->gid));
	return 0;
}

static int describe(struct mt_device *device, const struct mt_device_options *options,
		    struct mt_error *err)
{
	const struct ibv_device_attr *attr = &device->attr;
	struct ibv_port_attr port = { 0 };
	int ret = ibv_query_device(device->context, &device->attr);

	if (ret)
		return mt_fail(err, ret, "cannot query %s: %s", device->name, strerror(ret));
	ret = find_port(device, options->port, &port, err);
	if (!ret)
		ret = find_address(device, &port, options->gid_index, err);
	if (ret)
		return ret;
	device->numa_node = MT_NUMA_OFF;
	device->pkey_count = port.pkey_tbl_len;
	device->pkey_index = options->pkey_index;
	if (options->pkey_index.given && options->pkey_index.value >= port.pkey_tbl_len)
		return mt_fail(
			err, ENXIO, "port %u of %s has no P_Key at index %u; its table has %u",
			device->port, device->name, options->pkey_index.value, port.pkey_tbl_len);
	device->limits = (struct mt_limits){
		.message_bytes = MT_MIN(port.max_msg_sz, MT_MESSAGE_MAX),
		.mtu_bytes = device->address.mtu_bytes,
		.depth = MT_MIN((uint32_t)attr->max_qp_wr, MT_DEPTH_MAX),
		.sges = MT_MIN((uint32_t)attr->max_sge, MT_REPLAY_SGE_MAX),
		.atomics = attr->atomic_cap != IBV_ATOMIC_NONE,
		.srqs = attr->max_srq > 0,
		.dc = attr->max_srq > 0, /* until a plan needs it, and it is tried */
	};
	device->pd = ibv_alloc_pd(device->context);
	return device->pd ? 0 : mt_fail_errno(err, "cannot allocate a PD on %s", device->name);
}

static int open_one(struct ibv_device *found, const struct mt_device_options *options,
		    struct mt_device *device, struct mt_error *err)
{
	int ret;

	mt_copy_text(device->name, sizeof(device->name), ibv_get_device_name(found));
	device->simulated = !strncmp(device->name, SIMULATED_NAME, strlen(SIMULATED_NAME));
	device->context = ibv_open_device(found);
	if (!device->context)
		return mt_fail_errno(err, "cannot open %s", device->name);
	ret = describe(device, options, err);
	if (ret)
		mt_device_close(device);
	return ret;
}

int mt_device_open(const struct mt_device_options *options, struct mt_device *device,
		   struct mt_error *err)
{
	int count = 0, ret = -ENETDOWN;
	struct ibv_device **list = ibv_get_device_list(&count);
	bool tried = false;

	*device = (struct mt_device){ 0 };
	for (int i = 0; list && i < count && ret == -ENETDOWN; i++) {
		if (options->name && strcmp(options->name, ibv_get_device_name(list[i])) != 0)
			continue;
		ret = open_one(list[i], options, device, err);
		tried = options->name || count == 1 || ret != -ENETDOWN;
	}
	if (!list || count <= 0)
		ret = mt_fail(
			err, ENODEV,
			"this machine has no RDMA device; --sim replays on the software device, and --dry-run needs none");
	else if (!tried)
		ret = fail_not_found(options->name, list, count, err);
	if (list)
		ibv_free_device_list(list);
	return ret;
}

void mt_device_close(struct mt_device *device)
{
	if (device->pd)
		ibv_dealloc_pd(device->pd);
	if (device->context)
		ibv_close_device(device->context);
	*device = (struct mt_device){ 0 };
}

uint32_t mt_device_find_pkey(const struct mt_device *device, uint16_t pkey)
{
	uint32_t found = MT_NONE;

	for (uint16_t i = 0; i < device->pkey_count; i++) {
		__be16 entry;

		if (ibv_query_pkey(device->context, device->port, i, &entry) ||
		    (be16toh(entry) ^ pkey) & ~FULL_MEMBER)
			continue;
		if (be16toh(entry) & FULL_MEMBER)
			return i;
		found = MT_MIN(found, i);
	}
	return found;
}

struct ibv_ah_attr mt_device_path_to(const struct mt_device *device,
				     const struct mt_port_address *remote)
{
	struct ibv_ah_attr path = { .dlid = (uint16_t)remote->lid, .port_num = device->port };

	if (device->address.global || remote->global) {
		path.is_global = 1;
		path.grh.sgid_index = device->gid_index;
		path.grh.hop_limit = HOP_LIMIT;
		memcpy(path.grh.dgid.raw, remote->gid, sizeof(remote->gid));
	}
	return path;
}
