/* What recording and replay need of the kernel and the processor. */
#include <sys/mman.h>
#include <sys/resource.h>

#include "base/units.h"
#include "capture/collector/host_clock.h"
#include "capture/collector/shm.h"
#include "doctor/internal.h"
#include "replay/plan/plan.h"

#define FEW_THREADS 4

static bool check_shared_memory(struct mt_checkup *checkup)
{
	const struct mt_record_options options = { .buffer_bytes = mt_default_buffer_bytes() };
	struct mt_check *check = mt_check_add(checkup, "shared_memory", NULL);
	struct mt_error err;
	struct mt_shm shm;

	if (mt_shm_open(&shm, &options, false, "", &err)) {
		mt_text_append(&check->text, "%s", err.text);
		mt_advise(
			check, MT_CHECK_FAILED,
			"Recording needs System V shared memory. Raise kernel.shmmax, kernel.shmall or ulimit -v.");
		return false;
	}
	mt_text_append(&check->text, "System V shared memory for buffers of %s",
		       mt_show_bytes((double)options.buffer_bytes).text);
	mt_check_number(check, "buffer_bytes", options.buffer_bytes);
	if (shm.offered < FEW_THREADS) {
		mt_text_append(&check->text, ", but only for %u thread%s", shm.offered,
			       mt_plural(shm.offered));
		mt_advise(
			check, MT_CHECK_WARNING,
			"For more, give record a smaller --buffer, or raise kernel.shmall or ulimit -v.");
	}
	mt_shm_free(&shm);
	return true;
}

/*
 * Registering memory is charged as locking it is. These pages are never touched, so cost nothing.
 */
static bool may_lock(size_t bytes)
{
	void *memory =
		mmap(NULL, bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	bool allowed;

	if (memory == MAP_FAILED)
		return false;
	allowed = !mlock2(memory, bytes, MLOCK_ONFAULT);
	munmap(memory, bytes);
	return allowed;
}

static void check_memlock(struct mt_checkup *checkup)
{
	struct mt_check *check = mt_check_add(checkup, "memlock", NULL);
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_MEMLOCK, &limit);
	if (limit.rlim_cur == RLIM_INFINITY) {
		mt_text_append(&check->text, "locked memory is unlimited");
		return;
	}
	mt_text_append(&check->text, "locked memory is limited to %s",
		       mt_show_bytes((double)limit.rlim_cur).text);
	mt_check_number(check, "limit_bytes", limit.rlim_cur);
	if (limit.rlim_cur > MT_MEMORY_DEFAULT)
		return;
	if (may_lock(MT_MEMORY_DEFAULT + 1))
		mt_text_append(&check->text, ", but this user is exempt");
	else
		mt_advise(
			check, MT_CHECK_WARNING,
			"A replay on a NIC registers up to %s. Raise ulimit -l (memlock in limits.conf, --ulimit memlock=-1 for Docker), or give replay a smaller --memory. The software device locks nothing.",
			mt_show_bytes(MT_MEMORY_DEFAULT).text);
}

static void check_cycle_counter(struct mt_checkup *checkup)
{
	struct mt_check *check = mt_check_add(checkup, "cycle_counter", NULL);
	struct mt_host_clock host_clock;

	mt_host_clock_start(&host_clock);
	mt_check_flag(check, "stable", !host_clock.monotonic_ticks);
	if (!host_clock.monotonic_ticks) {
		mt_text_append(&check->text,
			       "the kernel trusts the cycle counter, which runs at %.2f GHz",
			       1 / mt_host_clock_ns_per_tick(&host_clock));
		return;
	}
	mt_text_append(&check->text, "the kernel does not trust the cycle counter");
	mt_advise(
		check, MT_CHECK_WARNING,
		"Recording reads CLOCK_MONOTONIC instead, which adds more to each post and poll. 'dmesg | grep -i clocksource' says why.");
}

bool mt_check_host(struct mt_checkup *checkup)
{
	const bool has_shared_memory = check_shared_memory(checkup);

	check_memlock(checkup);
	check_cycle_counter(checkup);
	return has_shared_memory;
}
