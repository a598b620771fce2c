#include "capture/shim/session.h"

#include <sys/shm.h>

#include "capture/abi/sysfs.h"
#include "capture/shim/object.h"
#include "capture/shim/site.h"

static char session_env[64];
static bool tried, announced;
static struct mt_process_data description; /* too large for a small stack */

/* Early, because some programs clear their environment. */
__attribute__((constructor)) static void read_session_env(void)
{
	const char *text = getenv(MT_SESSION_VARIABLE);

	if (text && !session_env[0])
		mt_copy_text(session_env, sizeof(session_env), text);
}

static struct mt_shm_header *find_session(void)
{
	char *end;
	const int id = (int)strtol(session_env, &end, 10);
	struct shmid_ds segment;

	/* Once the launcher has ended, the id may be somebody else's. */
	if (*end != ':' || shmctl(id, IPC_STAT, &segment) ||
	    segment.shm_segsz != sizeof(struct mt_shm_header))
		return NULL;

	struct mt_shm_header *session = shim_attach_segment(id);

	if (!session)
		return NULL;
	if (session->nonce == strtoull(end + 1, NULL, 16) && session->version == MT_SESSION_VERSION)
		return session;
	shmdt(session);
	return NULL;
}

static void after_fork_in_child(void)
{
	shim_process_forked();
	announced = false;
	shim_threads_forget();
	shim_sites_forget();
	shim_objects_after_fork();
}

static void at_exit(int status, void *unused)
{
	(void)unused;
	if (!announced || !shim_is_owner())
		return;
	shim_objects_check(NULL);
	shim_enter();
	description.event = MT_DESTROY;
	description.ending = MT_EXITED;
	description.code = (uint32_t)status & 0xff;
	shim_emit(MT_PROCESS, shim_about_device(0), 0, 0, &description,
		  offsetof(struct mt_process_data, command));
	shim_leave();
}

/* Those that change how the traffic runs. Addresses, paths and secrets stay out. */
static bool is_wanted(const char *name)
{
	static const char *const prefixes[] = {
		"MLX5_",
		"RDMAV_",
		"IBV_",
		"NCCL_",
		"UCX_",
		"NVSHMEM_",
		"FI_",
		"OMPI_MCA_btl",
		"OMPI_MCA_pml",
		"CUDA_VISIBLE_DEVICES",
		"HUGE_",
		"MLX5TRACE_SIM_GBPS",
		"MLX5TRACE_SIM_LATENCY_NS",
	};
	static const char *const private[] = { "_KEY", "TOKEN", "SECRET", "PASS",
					       "AUTH", "_FILE", "COMM_ID" };
	bool wanted = false;

	for (size_t i = 0; i < MT_COUNT(prefixes); i++)
		wanted |= strncmp(name, prefixes[i], strlen(prefixes[i])) == 0;
	for (size_t i = 0; i < MT_COUNT(private); i++)
		wanted &= !strstr(name, private[i]);
	return wanted;
}

static void announce_variables(void)
{
	for (char **variable = environ; variable && *variable; variable++) {
		const size_t length = strcspn(*variable, "=");
		char name[76];

		if (length >= sizeof(name) || !(*variable)[length])
			continue;
		memcpy(name, *variable, length);
		name[length] = '\0';
		if (is_wanted(name))
			shim_emit_info(0, MT_INFO_VARIABLE, name, *variable + length + 1);
	}
}

static void announce(void)
{
	if (announced)
		return;
	announced = true;
	memset(&description, 0, sizeof(description));
	description.event = MT_CREATE;
	description.parent_pid = (uint32_t)getppid();

	char *command = description.command;
	const size_t length =
		mt_read_small(command, sizeof(description.command), "/proc/self/cmdline");

	for (size_t i = 0; i + 1 < length; i++)
		if (!command[i])
			command[i] = ' ';
	shim_emit(MT_PROCESS, shim_about_device(0), 0, 0, &description, sizeof(description));
	announce_variables();
	shim_devices_announce();
}

bool shim_attach(void)
{
	shim_enter();
	if (!tried) {
		tried = true;
		read_session_env();
		shim_process.session = find_session();
		if (shim_process.session) {
			shim_process.pid = getpid();
			shim_process.monotonic_ticks = shim_process.session->monotonic_ticks;
			shim_process.has_membarrier = shim_fence_register();
			shim_process.announce = announce;
			pthread_atfork(shim_enter, shim_leave, after_fork_in_child);
			on_exit(at_exit, NULL);
		}
	}
	shim_leave();
	return shim_process.session && shim_collector_alive();
}

struct shim_context *shim_session_open_device(int fd, const char *path)
{
	const char *node = strrchr(path, '/');

	if (!node || strncmp(node + 1, "uverbs", 6) != 0 || !shim_attach())
		return NULL;
	return shim_context_open(fd, node + 1);
}
