#include "capture/collector/shm.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

#include "base/units.h"

/*
 * A host has 4,096 segments by default, which a recorder on each of its cores must not use up:
 * MPI's own transports need some too.
 */
#define RANK_OFFERS 6

/* Linux lets others attach to a segment that is marked for removal, for as long as we do. */
static void *make_segment(size_t bytes, int *id)
{
	*id = shmget(IPC_PRIVATE, bytes, IPC_CREAT | SHM_NORESERVE | 0600);
	if (*id < 0)
		return NULL;

	void *memory = shmat(*id, NULL, 0);
	const int saved = errno;

	shmctl(*id, IPC_RMID, NULL);
	errno = saved;
	if ((intptr_t)memory == -1)
		return NULL;
	madvise(memory, bytes, MADV_DONTFORK);
	madvise(memory, bytes, MADV_DONTDUMP);
	return memory;
}

static void replenish(struct mt_shm *shm)
{
	while (!shm->is_closed && shm->offered - shm->taken < shm->stock) {
		struct mt_segment_ring *offer = &shm->offers[shm->offered % MT_OFFERS_MAX];

		offer->ring = make_segment(mt_ring_bytes(shm->session->entry_chunks), &offer->id);
		atomic_store(&shm->session->exhausted, !offer->ring);
		if (!offer->ring)
			return;
		mt_ring_init(offer->ring);
		atomic_store(&shm->session->offers[shm->offered % MT_OFFERS_MAX], offer->id);
		atomic_store(&shm->session->offered, ++shm->offered);
	}
}

static void hold_alive(pthread_mutex_t *alive)
{
	pthread_mutexattr_t attr;

	pthread_mutexattr_init(&attr);
	pthread_mutexattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&attr, PTHREAD_MUTEX_ROBUST);
	pthread_mutex_init(alive, &attr);
	pthread_mutexattr_destroy(&attr);
	pthread_mutex_lock(alive);
}

int mt_shm_open(struct mt_shm *shm, const struct mt_record_options *options, bool monotonic_ticks,
		const char *debug_file, struct mt_error *err)
{
	int id;
	struct mt_shm_header *session = make_segment(sizeof(*session), &id);

	if (!session)
		return mt_fail_errno(err, "cannot get System V shared memory (see 'ipcs -l')");
	*shm = (struct mt_shm){
		.session = session,
		.stock = mt_job_rank() < 0 ? MT_OFFERS_MAX : RANK_OFFERS,
	};
	session->nonce = mt_mix64(mt_clock_ns(CLOCK_REALTIME) ^ (uint64_t)getpid() << 40);
	session->version = MT_SESSION_VERSION;
	session->source = options->source;
	session->entry_chunks = (uint32_t)MT_DIV_UP(options->buffer_bytes, MT_CHUNK_BYTES);
	session->lossless = options->lossless;
	session->monotonic_ticks = monotonic_ticks;
	mt_copy_text(session->debug_file, sizeof(session->debug_file), debug_file);
	hold_alive(&session->alive);
	snprintf(shm->session_env, sizeof(shm->session_env), "%d:%" PRIx64, id, session->nonce);
	replenish(shm);
	if (shm->offered)
		return 0;

	const int ret = mt_fail_errno(
		err,
		"cannot get %s of shared memory (see 'ipcs -l' and 'ulimit -v', or lower --buffer)",
		mt_show_bytes((double)options->buffer_bytes).text);

	mt_shm_free(shm);
	return ret;
}

bool mt_shm_take(struct mt_shm *shm, struct mt_segment_ring *claimed)
{
	const bool any =
		shm->taken != shm->offered && shm->taken != atomic_load(&shm->session->claimed);

	if (any)
		*claimed = shm->offers[shm->taken++ % MT_OFFERS_MAX];
	if (any || shm->taken == shm->offered)
		replenish(shm);
	return any;
}

void mt_shm_close(struct mt_shm *shm)
{
	if (shm->is_closed)
		return;
	shm->is_closed = true;
	atomic_store(&shm->session->closed, true);
	pthread_mutex_unlock(&shm->session->alive);
}

void mt_shm_free(struct mt_shm *shm)
{
	if (!shm->session)
		return;
	mt_shm_close(shm);
	for (; shm->taken != shm->offered; shm->taken++)
		mt_segment_release(&shm->offers[shm->taken % MT_OFFERS_MAX]);
	shmdt(shm->session);
	shm->session = NULL;
}

bool mt_segment_is_shared(const struct mt_segment_ring *segment, pid_t *pid)
{
	struct shmid_ds info;

	if (shmctl(segment->id, IPC_STAT, &info))
		return false;
	*pid = info.shm_lpid;
	return info.shm_nattch > 1;
}

void mt_segment_release(struct mt_segment_ring *segment)
{
	shmdt(segment->ring);
	segment->ring = NULL;
}
