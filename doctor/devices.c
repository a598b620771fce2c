/* The RDMA devices and their ports; and if there are none, why. Nothing is sent. */
#include <arpa/inet.h>
#include <glob.h>

#include "capture/abi/shm.h"
#include "capture/abi/sysfs.h"
#include "doctor/internal.h"
#include "replay/verbs/device.h"

#define MELLANOX_PCI_VENDOR "0x15b3"
#define GIDS_LISTED_MAX 12

static const char *gid_type_name(uint32_t type)
{
	return type == IBV_GID_TYPE_ROCE_V2 ? "RoCE v2" :
	       type == IBV_GID_TYPE_ROCE_V1 ? "RoCE v1" :
					      "IB";
}

static void check_gids(struct mt_checkup *checkup, const char *subject,
		       const struct mt_device *device, int table_length)
{
	struct mt_check *check = mt_check_add(checkup, "gids", subject);
	uint32_t count = 0;

	for (int i = 0; i < MT_MIN(table_length, UINT8_MAX + 1); i++) {
		const bool chosen = i == device->gid_index;
		char text[INET6_ADDRSTRLEN] = "";
		struct ibv_gid_entry entry;

		if (ibv_query_gid_ex(device->context, device->port, (uint32_t)i, &entry, 0) ||
		    (++count > GIDS_LISTED_MAX && !chosen))
			continue;
		inet_ntop(AF_INET6, entry.gid.raw, text, sizeof(text));
		mt_text_append(&check->text, "%sGID %d is %s (%s%s)", count > 1 ? "\n" : "", i,
			       text, gid_type_name(entry.gid_type),
			       chosen && device->address.global ? "; replay's choice" : "");
		if (chosen) {
			mt_check_number(check, "index", (uint64_t)i);
			mt_check_text(check, "gid", text);
			mt_check_text(check, "type", gid_type_name(entry.gid_type));
		}
	}
	mt_check_number(check, "count", count);
	mt_check_flag(check, "needed", device->address.global);
	if (!count)
		mt_text_append(&check->text, "no GID can be read");
	if (count > GIDS_LISTED_MAX)
		mt_text_append(&check->text, "\nthere are %u in all; ibv_devinfo -v lists them",
			       count);
}

static void describe_port(struct mt_check *check, const struct ibv_device *found, uint32_t number,
			  const struct ibv_port_attr *port)
{
	const bool ethernet = port->link_layer == IBV_LINK_LAYER_ETHERNET;
	const char *state = ibv_port_state_str(port->state);
	const uint32_t mtu_bytes = 128U << port->active_mtu;
	char rate[64];

	mt_text_append(&check->text, "%s, %s, MTU %u", state,
		       ethernet ? "Ethernet (RoCE)" : "InfiniBand", mtu_bytes);
	mt_check_number(check, "port", number);
	mt_check_text(check, "state", state);
	mt_check_text(check, "link_layer", ethernet ? "ethernet" : "infiniband");
	mt_check_number(check, "mtu_bytes", mtu_bytes);
	if (!ethernet) {
		mt_text_append(&check->text, ", LID %u", port->lid);
		mt_check_number(check, "lid", port->lid);
	}
	if (port->state == IBV_PORT_ACTIVE &&
	    mt_read_small(rate, sizeof(rate), "%s/ports/%u/rate", found->ibdev_path, number)) {
		mt_text_append(&check->text, ", %s", rate);
		mt_check_text(check, "rate", rate);
	}
}

/* Returns whether a replay could use it. */
static bool check_port(struct mt_checkup *checkup, struct ibv_context *context, uint32_t number)
{
	const struct mt_device_options options = { .name = context->device->name,
						   .port = number,
						   .gid_index = MT_NONE };
	struct ibv_port_attr port = { 0 };
	const int error = ibv_query_port(context, (uint8_t)number, &port);
	char subject[sizeof(((struct mt_check *)0)->subject)];
	struct mt_device device;
	struct mt_check *check;
	struct mt_error err;

	snprintf(subject, sizeof(subject), "%s/%u", options.name, number);
	check = mt_check_add(checkup, "port", subject);
	if (error) {
		mt_text_append(&check->text, "cannot query the port: %s", strerror(error));
		mt_advise(check, MT_CHECK_FAILED, "See what the driver says in dmesg.");
		return false;
	}
	describe_port(check, context->device, number, &port);
	if (port.state == IBV_PORT_INIT) {
		mt_advise(
			check, MT_CHECK_WARNING,
			"The link is up, but no subnet manager has set it up. Start one, such as opensm.");
	} else if (port.state != IBV_PORT_ACTIVE) {
		mt_advise(
			check, MT_CHECK_WARNING,
			"If this port is meant to be used, check its cable, and that its interface is up.");
	} else if (mt_device_open(&options, &device, &err)) {
		mt_advise(check, MT_CHECK_WARNING, "A replay cannot use it: %s.", err.text);
	} else {
		check_gids(checkup, subject, &device, port.gid_tbl_len);
		mt_device_close(&device);
		return true;
	}
	return false;
}

static void check_clock(struct mt_checkup *checkup, struct ibv_context *context,
			const struct ibv_device_attr_ex *attr)
{
	struct mt_check *check = mt_check_add(checkup, "timestamps", context->device->name);
	struct ibv_values_ex values = { .comp_mask = IBV_VALUES_MASK_RAW_CLOCK };
	const bool stamps = attr->hca_core_clock && attr->completion_timestamp_mask;
	const bool readable = stamps && !ibv_query_rt_values_ex(context, &values);

	if (!stamps) {
		mt_text_append(&check->text,
			       "no timestamps: completions are timed when they are polled");
		check->status = MT_CHECK_ABSENT;
		return;
	}
	mt_text_append(&check->text, "completions are timestamped at %llu kHz",
		       (unsigned long long)attr->hca_core_clock);
	mt_check_number(check, "clock_khz", attr->hca_core_clock);
	mt_check_flag(check, "clock_readable", readable);
	if (!readable)
		mt_advise(
			check, MT_CHECK_WARNING,
			"Its clock cannot be read: Linux offers that only with pages of 4 KiB. NIC times are then bounded by posts and polls, and are less exact.");
}

/* The kernel's driver names the provider, whatever the device has been renamed to. */
static bool is_mlx5(const struct ibv_device *found)
{
	char path[PATH_MAX], target[PATH_MAX] = "";

	snprintf(path, sizeof(path), "%s/device/driver", found->ibdev_path);
	if (readlink(path, target, sizeof(target) - 1) < 0)
		return !strncmp(found->name, "mlx5", strlen("mlx5"));
	return strstr(target, "/mlx5_core");
}

static void describe_device(struct mt_check *check, const struct ibv_device *found,
			    const struct mt_usable_device *device,
			    const struct ibv_device_attr *attr)
{
	char board[64];

	if (device->simulated)
		mt_text_append(&check->text, "the software device, whose timings are not a NIC's");
	else if (device->mlx5)
		mt_text_append(&check->text, "an mlx5 NIC, part %u", attr->vendor_part_id);
	else
		mt_text_append(&check->text,
			       "not an mlx5 NIC, so it is recorded from the verbs calls");
	mt_check_flag(check, "simulated", device->simulated);
	mt_check_flag(check, "mlx5", device->mlx5);
	mt_check_number(check, "part_id", attr->vendor_part_id);
	mt_check_text(check, "firmware", attr->fw_ver);
	mt_text_append(&check->text, "; firmware %s", attr->fw_ver[0] ? attr->fw_ver : "unknown");
	if (mt_read_small(board, sizeof(board), "%s/board_id", found->ibdev_path)) {
		mt_text_append(&check->text, ", board %s", board);
		mt_check_text(check, "board_id", board);
	}
}

static void check_device(struct mt_checkup *checkup, struct ibv_device *found)
{
	struct mt_usable_device device = {
		.simulated = !strncmp(found->name, MT_SIM_PREFIX, strlen(MT_SIM_PREFIX)),
		.mlx5 = is_mlx5(found),
	};
	struct mt_check *check = mt_check_add(checkup, "device", found->name);
	struct ibv_context *context = ibv_open_device(found);
	struct ibv_device_attr_ex attr = { 0 };
	const int error = context ? ibv_query_device_ex(context, NULL, &attr) : errno;
	bool usable = false;

	mt_copy_text(device.name, sizeof(device.name), found->name);
	if (!context || error) {
		mt_text_append(&check->text, "cannot be opened: %s", strerror(error));
		mt_advise(check, MT_CHECK_FAILED,
			  "Check the rights on /dev/infiniband/%s; a container must be given it.",
			  found->dev_name);
	} else {
		describe_device(check, found, &device, &attr.orig_attr);
		check_clock(checkup, context, &attr);
		for (uint32_t port = 1; port <= attr.orig_attr.phys_port_cnt; port++)
			usable |= check_port(checkup, context, port);
	}
	if (context)
		ibv_close_device(context);
	if (usable && mt_vec_reserve(&checkup->usable, checkup->usable.count + 1))
		checkup->usable.items[checkup->usable.count++] = device;
	else if (usable)
		checkup->out_of_memory = true;
}

/* How many paths under sysfs match, and hold that text unless it is NULL. */
static uint32_t count_in_sysfs(const char *pattern, const char *wanted)
{
	char path[PATH_MAX], text[16];
	uint32_t count = 0;
	glob_t found;

	snprintf(path, sizeof(path), "%s/%s", mt_sysfs_root(), pattern);
	if (glob(path, GLOB_NOSORT, NULL, &found))
		return 0;
	for (size_t i = 0; i < found.gl_pathc; i++)
		count += !wanted || (mt_read_small(text, sizeof(text), "%s", found.gl_pathv[i]) &&
				     !strcmp(text, wanted));
	globfree(&found);
	return count;
}

static void explain_absence(struct mt_checkup *checkup)
{
	struct mt_check *check = mt_check_add(checkup, "device", NULL);

	if (count_in_sysfs("class/infiniband_verbs/uverbs*", NULL)) {
		mt_text_append(&check->text,
			       "the kernel has RDMA devices, but libibverbs finds none");
		mt_advise(
			check, MT_CHECK_WARNING,
			"A container must be given /dev/infiniband. Otherwise a provider is missing: install ibverbs-providers.");
	} else if (count_in_sysfs("class/infiniband/*", NULL)) {
		mt_text_append(&check->text,
			       "the kernel has RDMA devices, but offers none to programs");
		mt_advise(check, MT_CHECK_WARNING, "Run 'modprobe ib_uverbs'.");
	} else if (count_in_sysfs("bus/pci/devices/*/vendor", MELLANOX_PCI_VENDOR)) {
		mt_text_append(&check->text, "there is a Mellanox PCI device, but no RDMA device");
		mt_advise(
			check, MT_CHECK_WARNING,
			"Run 'modprobe mlx5_ib'. In a container, the device may belong to another network namespace.");
	} else {
		mt_text_append(&check->text, "this machine has no RDMA device");
		mt_advise(check, MT_CHECK_ABSENT,
			  "Reading needs none, and record and replay take --sim.");
	}
}

void mt_check_devices(struct mt_checkup *checkup)
{
	int count = 0;
	struct ibv_device **list = ibv_get_device_list(&count);

	for (int i = 0; list && i < count; i++)
		check_device(checkup, list[i]);
	if (!list || count <= 0)
		explain_absence(checkup);
	if (list)
		ibv_free_device_list(list);
}
