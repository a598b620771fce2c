/* Nodes of the fabric: who is alive, their locks, and the table entries that they own. */
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sim/clock.h"
#include "sim/cqe.h"
#include "sim/fabric.h"
#include "sim/settings.h"

enum {
	/* Tens of microseconds. A lock is held for one copy, and waking takes longer than most. */
	SPINS_BEFORE_SLEEP = 4000,
	STOP_CHECK_NS = 2000000,
	COMMAND_PATIENCE_NS = 1000000000,
};

static const struct {
	size_t offset;
	size_t entry_bytes;
	uint32_t entries;
} tables[SIM_TABLES] = {
	{ offsetof(struct sim_fabric, qps), sizeof(struct sim_qp_context), SIM_QPS },
	{ offsetof(struct sim_fabric, rqs), sizeof(struct sim_rq_context), SIM_RQS },
	{ offsetof(struct sim_fabric, cqs), sizeof(struct sim_cq_context), SIM_CQS },
	{ offsetof(struct sim_fabric, mkeys), sizeof(struct sim_mkey_context), SIM_MKEYS },
};

static struct sim_node *held;

/* A robust mutex starts with its holder's thread id, which the kernel clears when that ends. */
static pid_t holder(const pthread_mutex_t *mutex)
{
	return __atomic_load_n(&mutex->__data.__lock, __ATOMIC_ACQUIRE) & FUTEX_TID_MASK;
}

static bool is_alive(const struct sim_node *node)
{
	return holder(&node->alive);
}

/* By a signal or a debugger. Bare system calls, since the others can cancel a thread. */
static bool is_stopped(pid_t tid)
{
	char text[128];
	const char *name_end;
	long length;
	long fd;

	snprintf(text, sizeof(text), "/proc/%d/stat", tid);
	fd = syscall(SYS_openat, AT_FDCWD, text, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;
	length = syscall(SYS_read, fd, text, sizeof(text) - 1);
	syscall(SYS_close, fd);
	text[length > 0 ? length : 0] = '\0';
	name_end = strrchr(text, ')');
	return name_end && (!strncmp(name_end, ") T", 3) || !strncmp(name_end, ") t", 3));
}

static bool is_taken(pthread_mutex_t *mutex, int lock_result)
{
	if (lock_result == EOWNERDEAD)
		pthread_mutex_consistent(mutex);
	return !lock_result || lock_result == EOWNERDEAD;
}

static bool lock_unless_stopped(pthread_mutex_t *mutex)
{
	for (int spins = 0; spins < SPINS_BEFORE_SLEEP; spins++) {
		if (is_taken(mutex, pthread_mutex_trylock(mutex)))
			return true;
	}
	do {
		struct timespec until;

		clock_gettime(CLOCK_REALTIME, &until);
		until.tv_sec += (until.tv_nsec + STOP_CHECK_NS) / (long)SIM_NS_PER_S;
		until.tv_nsec = (until.tv_nsec + STOP_CHECK_NS) % (long)SIM_NS_PER_S;
		if (is_taken(mutex, pthread_mutex_timedlock(mutex, &until)))
			return true;
	} while (!is_stopped(holder(mutex)));
	return false;
}

static struct sim_node *living_node(uint32_t id)
{
	struct sim_node *node = &sim_fabric->nodes[id % SIM_NODES];

	return id && is_alive(node) && atomic_load(&node->id) == id ? node : NULL;
}

struct sim_node *sim_node_find(uint32_t id)
{
	struct sim_node *node = living_node(id);

	return node && node->pid_namespace == sim_self->pid_namespace ? node : NULL;
}

/* With the node's lock, so that a requester that still holds the last owner keeps its old tid. */
static bool take_over(struct sim_node *node, uint32_t index)
{
	uint32_t old_id = atomic_load(&node->id);
	uint32_t id = (old_id ? old_id : index) + SIM_NODES;
	struct stat namespace = { 0 };

	if (!old_id) {
		sim_shared_mutex_init(&node->alive);
		sim_shared_mutex_init(&node->lock);
	}
	if (is_alive(node) || !is_taken(&node->lock, pthread_mutex_trylock(&node->lock)))
		return false;
	stat("/proc/self/ns/pid", &namespace);
	atomic_store(&node->id, id < SIM_NODES ? id + SIM_NODES : id);
	node->journal.open = false;
	node->pid = getpid();
	node->tid = (pid_t)syscall(SYS_gettid);
	node->pid_namespace = namespace.st_ino;
	pthread_mutex_unlock(&node->lock);
	return is_taken(&node->alive, pthread_mutex_lock(&node->alive));
}

int sim_node_join(void)
{
	uint32_t index = 0;

	if (!is_taken(&sim_fabric->join_lock, pthread_mutex_lock(&sim_fabric->join_lock)))
		return -EIO;
	while (index < SIM_NODES && !take_over(&sim_fabric->nodes[index], index))
		index++;
	pthread_mutex_unlock(&sim_fabric->join_lock);
	if (index == SIM_NODES) {
		sim_log("the fabric is full: %d processes have the device open", SIM_NODES);
		return -ENOSPC;
	}
	sim_self = &sim_fabric->nodes[index];
	return 0;
}

void sim_node_leave(void)
{
	pthread_mutex_unlock(&sim_self->alive);
}

void sim_node_release(void)
{
	if (held)
		pthread_mutex_unlock(&held->lock);
	held = NULL;
}

bool sim_node_hold(struct sim_node *node)
{
	if (held == node)
		return true;
	sim_node_release();
	if (!lock_unless_stopped(&node->lock))
		return false;
	held = node;
	if (atomic_load_explicit(&node->journal.open, memory_order_relaxed))
		sim_cq_recover(node);
	return true;
}

int sim_node_hold_own(void)
{
	static uint64_t give_up_ns;

	while (!sim_node_hold(sim_self)) {
		if (!give_up_ns) {
			give_up_ns = sim_now_ns() + COMMAND_PATIENCE_NS;
			sim_log("process %d was stopped in the middle of a message to this one, whose commands fail until it runs again",
				holder(&sim_self->lock));
		}
		if (sim_now_ns() > give_up_ns)
			return -ETIMEDOUT;
	}
	give_up_ns = 0;
	return 0;
}

void sim_node_wake(struct sim_node *node)
{
	atomic_store(&node->attention, 1);
	syscall(SYS_futex, &node->attention, FUTEX_WAKE, 1, NULL, NULL, 0);
}

void sim_node_alert(struct sim_node *node)
{
	/* Our own node is looked at before the device's lock is given up. */
	if (!atomic_exchange(&node->attention, 1) && node != sim_self)
		sim_node_wake(node);
}

void sim_node_nap(uint64_t duration_ns)
{
	struct timespec timeout = { (time_t)(duration_ns / SIM_NS_PER_S),
				    (long)(duration_ns % SIM_NS_PER_S) };

	syscall(SYS_futex, &sim_self->attention, FUTEX_WAIT, 0, &timeout, NULL, 0);
}

struct sim_entry *sim_entry_at(enum sim_table table, uint32_t index)
{
	return (struct sim_entry *)((char *)sim_fabric + tables[table].offset +
				    index * tables[table].entry_bytes);
}

uint32_t sim_entry_handle(enum sim_table table, uint32_t index)
{
	if (index >= tables[table].entries ||
	    !sim_entry_is_of(sim_entry_at(table, index), sim_self))
		return 0;
	return sim_entry_at(table, index)->handle;
}

/* Entries are handed out in turn, so that a stale number stays wrong for as long as it can. */
int sim_entry_claim(enum sim_table table)
{
	size_t bytes = tables[table].entry_bytes;

	for (uint32_t tries = 0; tries < tables[table].entries; tries++) {
		uint32_t index =
			atomic_fetch_add(&sim_fabric->claims[table], 1) % tables[table].entries;
		struct sim_entry *entry = sim_entry_at(table, index);
		uint32_t owner = atomic_load(&entry->owner);

		if (living_node(owner) ||
		    !atomic_compare_exchange_strong(&entry->owner, &owner, sim_self->id))
			continue;
		atomic_store(&entry->events, 0);
		entry->handle = 0;
		memset((char *)entry + sizeof(*entry), 0, bytes - sizeof(*entry));
		return (int)index;
	}
	return -ENOMEM;
}

void sim_entry_free(struct sim_entry *entry)
{
	atomic_store(&entry->owner, 0);
}

void sim_entry_raise(struct sim_node *node, struct sim_entry *entry, unsigned int event)
{
	atomic_fetch_or(&entry->events, 1U << event);
	atomic_store(&node->raised, true);
	sim_node_alert(node);
}
