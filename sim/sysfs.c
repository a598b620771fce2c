#include "sim/sysfs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "sim/port.h"
#include "sim/settings.h"

#define VERBS "class/infiniband_verbs/"
#define CLASS_LINK "class/infiniband/" SIM_DEVICE_NAME
/* A PCI address that no machine has. */
#define PCI "devices/pciffff:00/ffff:00:00.0/"
#define DEVICE PCI "infiniband/" SIM_DEVICE_NAME "/"
#define PORT DEVICE "ports/1/"

enum {
	PATH_BYTES = 256
};

static const struct {
	const char *path;
	const char *text;
} fixed_files[] = {
	{ "class/misc/rdma_cm/abi_version", "4" },
	{ VERBS "abi_version", "6" },
	{ VERBS "uverbs0/abi_version", "1" },
	/* The numbers of /dev/null, which is what opening the device really opens. */
	{ VERBS "uverbs0/dev", "1:3" },
	/* UCX picks its transports by these, which it finds by following the class's link. */
	{ PCI "vendor", "0x15b3" },
	{ PCI "device", "0x1017" },
	{ DEVICE "device/modalias", "pci:v000015B3d00001017sv000015B3sd00000000bc02sc07i00" },
	{ DEVICE "node_type", "1: CA" },
	{ DEVICE "node_guid", "0253:494d:0000:0001" },
	{ DEVICE "node_desc", "mlx5trace software device" },
	{ DEVICE "board_id", "MLX5TRACE_SIMULATED" },
	{ DEVICE "fw_ver", "0.0.0001" },
	{ PORT "state", "4: ACTIVE" },
};

static char home[PATH_BYTES / 4];
static char tree[PATH_BYTES];
static int home_error = -ENOENT;

static void make_parents(char *path)
{
	for (char *slash = path + strlen(home) + 1; (slash = strchr(slash, '/')); slash++) {
		*slash = '\0';
		mkdir(path, 0700);
		*slash = '/';
	}
}

/* A file appears whole or not at all, since other processes may be reading the tree. */
static int put_file(const char *root, const char *name, const char *text)
{
	char path[2 * PATH_BYTES];
	char draft[PATH_BYTES];
	int ret = 0;
	int fd;

	snprintf(path, sizeof(path), "%s/%s", root, name);
	if (!access(path, F_OK))
		return 0;
	make_parents(path);
	snprintf(draft, sizeof(draft), "%s/draft-XXXXXX", home);
	fd = mkostemp(draft, O_CLOEXEC);
	if (fd < 0)
		return -errno;
	if (dprintf(fd, "%s\n", text) < 0 || rename(draft, path)) {
		ret = -errno;
		unlink(draft);
	}
	close(fd);
	return ret;
}

static int put_class_link(const char *root)
{
	char path[2 * PATH_BYTES];

	snprintf(path, sizeof(path), "%s/" CLASS_LINK, root);
	make_parents(path);
	return symlink("../../" DEVICE, path) && errno != EEXIST ? -errno : 0;
}

static int put_gid(const char *root, uint32_t index, const struct sim_gid *gid)
{
	char name[PATH_BYTES];
	char text[48];
	int length = 0;
	int ret;

	for (int i = 0; i < 16; i += 2)
		length += snprintf(text + length, sizeof(text) - length, "%s%04x", i ? ":" : "",
				   gid ? gid->raw[i] << 8 | gid->raw[i + 1] : 0);
	snprintf(name, sizeof(name), PORT "gids/%u", index);
	ret = put_file(root, name, text);
	if (ret)
		return ret;
	snprintf(name, sizeof(name), PORT "gid_attrs/types/%u", index);
	return put_file(root, name,
			gid && gid->type == IBV_GID_TYPE_ROCE_V2 ? "RoCE v2" : "IB/RoCE v1");
}

static int put_rate(const char *root, double gbps)
{
	const struct sim_rate rate = sim_port_rate(gbps);
	char text[64];

	snprintf(text, sizeof(text), "%.10g Gb/sec (%uX %s)", gbps, rate.lanes, rate.name);
	return put_file(root, PORT "rate", text);
}

static int put_numbers(const char *root, bool roce, int numa_node)
{
	char name[PATH_BYTES];
	char text[16];
	int ret;

	snprintf(text, sizeof(text), "%d", numa_node);
	ret = put_file(root, DEVICE "device/numa_node", text);
	snprintf(text, sizeof(text), "0x%x", roce ? 0 : SIM_LID);
	if (!ret)
		ret = put_file(root, PORT "lid", text);
	for (uint32_t i = 0; !ret && i < sim_port_pkey_count(roce); i++) {
		snprintf(name, sizeof(name), PORT "pkeys/%u", i);
		snprintf(text, sizeof(text), "0x%04x", sim_port_pkey(roce, i));
		ret = put_file(root, name, text);
	}
	return ret;
}

static int put_tree(const char *root, bool roce, double gbps, int numa_node)
{
	int ret = put_file(root, PORT "link_layer", roce ? "Ethernet" : "InfiniBand");

	if (!ret)
		ret = put_rate(root, gbps);
	if (!ret)
		ret = put_numbers(root, roce, numa_node);
	for (size_t i = 0; !ret && i < sizeof(fixed_files) / sizeof(fixed_files[0]); i++)
		ret = put_file(root, fixed_files[i].path, fixed_files[i].text);
	for (uint32_t i = 0; !ret && i < SIM_GID_TABLE_LENGTH; i++)
		ret = put_gid(root, i, sim_port_gid(roce, i));
	if (!ret)
		ret = put_class_link(root);
	return ret ? ret : put_file(root, VERBS "uverbs0/ibdev", SIM_DEVICE_NAME);
}

/* Anyone can create names in these places, so only a folder that is ours alone will do. */
static int make_home(const char *parent)
{
	struct stat status;

	snprintf(home, sizeof(home), "%s/mlx5trace-sim-%u", parent, geteuid());
	if ((mkdir(home, 0700) && errno != EEXIST) || lstat(home, &status))
		return -errno;
	if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() || status.st_mode & 077)
		return -EACCES;
	return 0;
}

void sim_sysfs_publish(void)
{
	bool roce = sim_settings_want_roce();
	double gbps = sim_settings_want_gbps();
	int numa_node = sim_settings_want_numa_node();

	home_error = make_home("/dev/shm");
	if (home_error)
		home_error = make_home("/tmp");
	if (home_error) {
		/* No device is better than a real one that the user did not mean to load. */
		setenv("SYSFS_PATH", "/dev/null", 1);
		return;
	}
	/* Files are never replaced, so the name changes with the layout and the settings. */
	snprintf(tree, sizeof(tree), "%s/sys3-%s-%.10g-node%d", home, roce ? "roce" : "ib", gbps,
		 numa_node);
	home_error = put_tree(tree, roce, gbps, numa_node);
	setenv("SYSFS_PATH", tree, 1);
}

/* The volatile keeps the test for NULL, which the C library's declarations would let go. */
bool sim_sysfs_is_ours(const char *volatile path)
{
	static const char prefix[] = "/sys/" CLASS_LINK "/";

	return path && tree[0] && !strncmp(path, prefix, sizeof(prefix) - 1);
}

int sim_sysfs_open(const char *path, int flags)
{
	char ours[2 * PATH_BYTES];

	if (snprintf(ours, sizeof(ours), "%s%s", tree, path + strlen("/sys")) < (int)sizeof(ours))
		return openat(AT_FDCWD, ours, flags);
	errno = ENAMETOOLONG;
	return -1;
}

const char *sim_home(void)
{
	if (!home_error)
		return home;
	sim_log("cannot use %s: %s. It must be a folder of your own with mode 0700", home,
		strerror(-home_error));
	return NULL;
}
