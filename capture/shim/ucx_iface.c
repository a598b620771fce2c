#include "capture/shim/ucx_iface.h"

#define BUCKET_BITS 8
#define IDLE_POLLS_PER_TURN 128
#define PROGRESS_SEND_OR_RECV 3

/* Links are only added, so that a search needs no lock. An unused one has no interface. */
struct link {
	_Atomic(void *) uct;
	struct shim_ucx_iface *iface;
	struct link *next;
};

static _Atomic(struct link *) buckets[1 << BUCKET_BITS];
static struct shim_ucx_iface *unused;

SHIM_INLINE _Atomic(struct link *) *bucket_of(const void *uct)
{
	return &buckets[(uintptr_t)uct * UINT64_C(0x9e3779b97f4a7c15) >> (64 - BUCKET_BITS)];
}

SHIM_INLINE struct link *find_link(const _Atomic(struct link *) *bucket, const void *uct)
{
	struct link *link = atomic_load_explicit(bucket, memory_order_acquire);

	while (link && atomic_load_explicit(&link->uct, memory_order_acquire) != uct)
		link = link->next;
	return link;
}

/* A wrapper is reached only through an interface that is known. */
SHIM_INLINE struct shim_ucx_iface *iface_of(const void *uct)
{
	const struct link *link = atomic_load_explicit(bucket_of(uct), memory_order_acquire);

	while (mt_unlikely(atomic_load_explicit(&link->uct, memory_order_acquire) != uct))
		link = link->next;
	return link->iface;
}

/* The address may be that of an interface which another thread has just closed. */
static bool add_link(struct shim_ucx_iface *iface, void *uct)
{
	struct link *link = find_link(bucket_of(uct), uct);

	if (!link)
		link = find_link(bucket_of(uct), NULL);
	if (!link) {
		link = calloc(1, sizeof(*link));
		if (!link)
			return false;
		link->next = atomic_load(bucket_of(uct));
		atomic_store(bucket_of(uct), link);
	}
	link->iface = iface;
	atomic_store(&link->uct, uct);
	return true;
}

struct shim_ucx_iface *shim_ucx_iface_new(void)
{
	shim_enter();

	struct shim_ucx_iface *iface = unused;

	if (iface)
		unused = iface->next_unused;
	shim_leave();
	if (!iface)
		iface = aligned_alloc(MT_LINE_BYTES, MT_ROUND_UP(sizeof(*iface), MT_LINE_BYTES));
	if (iface)
		memset(iface, 0, offsetof(struct shim_ucx_iface, sweeper));
	return iface;
}

void shim_ucx_iface_free(struct shim_ucx_iface *iface)
{
	shim_sweeper_close(&iface->sweeper, NULL);
	shim_enter();

	struct link *link = iface->uct ? find_link(bucket_of(iface->uct), iface->uct) : NULL;

	if (link && link->iface == iface)
		atomic_store(&link->uct, NULL);
	iface->next_unused = unused;
	unused = iface;
	shim_leave();
}

/*
 * No operation has more than eight arguments, each an integer or a pointer, so one wrapper passes
 * on those of any. An endpoint starts with its interface.
 */
#define PARAMETERS \
	void *first, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f, uintptr_t g, \
		uintptr_t h
#define ARGUMENTS first, b, c, d, e, f, g, h
#define CALL(iface, slot) ((intptr_t(*)(PARAMETERS))(iface)->next_ops[slot])(ARGUMENTS)

/* An operation returns a status, which has 8 bits, or a length or a pointer. Below 0 it failed. */
SHIM_INLINE intptr_t post(size_t slot, bool is_status, PARAMETERS)
{
	struct shim_ucx_iface *iface = iface_of(*(void **)first);
	struct shim_sweeper *sweeper = &iface->sweeper;

	/* A callback's answer must follow the CQE that it answers. */
	if (mt_unlikely(atomic_load_explicit(&sweeper->in_poll, memory_order_relaxed)) &&
	    shim_sweeper_has_cqes(sweeper))
		shim_sweep(sweeper, false);

	const uint64_t ticks = shim_begin(0);
	const intptr_t ret = CALL(iface, slot);

	if (mt_likely(is_status ? (int8_t)ret >= 0 : ret >= 0))
		shim_sweep_endpoint(sweeper, first, ticks);
	else
		shim_end();
	return ret;
}

/* clang-format off */
#define POSTS(X) \
	X(0, put_short, true) X(1, put_bcopy, false) X(2, put_zcopy, true) \
	X(3, get_short, true) X(4, get_bcopy, true) X(5, get_zcopy, true) \
	X(6, am_short, true) X(7, am_short_iov, true) X(8, am_bcopy, false) X(9, am_zcopy, true) \
	X(10, cswap64, true) X(11, cswap32, true) X(12, atomic32, true) X(13, atomic64, true) \
	X(14, fetch32, true) X(15, fetch64, true) \
	X(16, tag_short, true) X(17, tag_bcopy, false) X(18, tag_zcopy, true) \
	X(19, tag_rndv, false) X(21, tag_rndv_request, true)
/* clang-format on */

#define DEFINE_POST(slot, name, is_status) \
	static intptr_t ep_##name(PARAMETERS) \
	{ \
		return post(slot, is_status, ARGUMENTS); \
	}

POSTS(DEFINE_POST)

/* These may or may not post, so what is found after them is marked as first seen. */
#define DEFINE_EP_CALL(slot, name) \
	static intptr_t name(PARAMETERS) \
	{ \
		struct shim_ucx_iface *iface = iface_of(*(void **)first); \
		const intptr_t ret = CALL(iface, slot); \
\
		shim_sweep_endpoint(&iface->sweeper, first, 0); \
		return ret; \
	}

#define DEFINE_IFACE_CALL(slot, name) \
	static intptr_t name(PARAMETERS) \
	{ \
		struct shim_ucx_iface *iface = iface_of(first); \
		const intptr_t ret = CALL(iface, slot); \
\
		shim_sweep(&iface->sweeper, true); \
		return ret; \
	}

DEFINE_EP_CALL(SHIM_UCX_EP_FLUSH, ep_flush)
DEFINE_EP_CALL(SHIM_UCX_EP_CHECK, ep_check)
DEFINE_IFACE_CALL(SHIM_UCX_TAG_RECV, iface_tag_recv)
DEFINE_IFACE_CALL(SHIM_UCX_TAG_RECV_CANCEL, iface_tag_recv_cancel)
DEFINE_IFACE_CALL(SHIM_UCX_IFACE_FLUSH, iface_flush)

/* The start of uct_ep_params_t. */
struct ep_params {
	uint64_t field_mask;
	void *uct;
};

static int8_t ep_create(const struct ep_params *params, void **endpoint)
{
	struct shim_ucx_iface *iface = iface_of(params->uct);
	int8_t (*next)(const struct ep_params *, void **) = iface->next_ops[SHIM_UCX_EP_CREATE];

	shim_self.in_ucx++;

	const int8_t status = next(params, endpoint);

	shim_self.in_ucx--;
	if (!status) {
		shim_sweeper_bind(&iface->sweeper, *endpoint);
		shim_sweep_endpoint(&iface->sweeper, *endpoint, 0);
	}
	return status;
}

static void ep_destroy(void *endpoint)
{
	struct shim_ucx_iface *iface = iface_of(*(void **)endpoint);
	void (*next)(void *) = iface->next_ops[SHIM_UCX_EP_DESTROY];

	shim_sweeper_unbind(&iface->sweeper, endpoint);
	next(endpoint);
	shim_sweep(&iface->sweeper, true);
}

SHIM_INLINE void count_empty_poll(struct shim_sweeper *sweeper)
{
	const uint32_t polls = atomic_load_explicit(&sweeper->idle_polls, memory_order_relaxed) + 1;

	for (size_t i = 0; i < SHIM_SWEPT_CQS; i++) {
		_Atomic uint64_t *counter =
			atomic_load_explicit(&sweeper->cqs[i].empty_polls, memory_order_relaxed);

		atomic_store_explicit(counter,
				      atomic_load_explicit(counter, memory_order_relaxed) + 1,
				      memory_order_relaxed);
	}
	atomic_store_explicit(&sweeper->idle_polls, polls, memory_order_relaxed);
	if (mt_unlikely(polls % IDLE_POLLS_PER_TURN == 0))
		shim_sweep_in_turn(sweeper);
}

/* UCX counts no work for an error CQE, so the CQs are looked at whatever it returns. */
SHIM_INLINE unsigned int poll_through(struct shim_sweeper *sweeper, unsigned int (*next)(void *),
				      void *uct)
{
	if (mt_unlikely(shim_sweeper_has_cqes(sweeper)))
		shim_sweep(sweeper, false);
	atomic_store_explicit(&sweeper->in_poll, true, memory_order_relaxed);

	const unsigned int count = next(uct);

	atomic_store_explicit(&sweeper->in_poll, false, memory_order_relaxed);
	if (mt_unlikely(shim_sweeper_has_cqes(sweeper) || shim_sweeper_has_receives(sweeper) ||
			(count && !sweeper->qp_per_endpoint)))
		shim_sweep(sweeper, true);
	else if (!count)
		count_empty_poll(sweeper);
	return count;
}

static unsigned int iface_progress(void *uct)
{
	struct shim_ucx_iface *iface = iface_of(uct);

	return poll_through(&iface->sweeper, iface->next_ops[SHIM_UCX_PROGRESS], uct);
}

static unsigned int progress_callback(void *uct)
{
	struct shim_ucx_iface *iface = iface_of(uct);

	return poll_through(&iface->sweeper, iface->progress, uct);
}

/* UD polls, acknowledges and resends from UCX's own thread while the program computes. */
static void timer_callback(int id, uint8_t events, void *uct)
{
	struct shim_ucx_iface *iface = iface_of(uct);

	iface->timer(id, events, uct);
	shim_sweep(&iface->sweeper, true);
}

static void progress_enable(void *uct, unsigned int flags)
{
	struct shim_ucx_iface *iface = iface_of(uct);
	void (*next)(void *, unsigned int) = iface->next_ops[SHIM_UCX_PROGRESS_ENABLE];

	iface->enabling = true;
	next(uct, flags);
	iface->enabling = false;
	if (flags & PROGRESS_SEND_OR_RECV && !iface->is_polled)
		shim_sweeper_close(
			&iface->sweeper,
			"UCX registered its progress callback in a way that is not known");
	shim_sweep(&iface->sweeper, true);
}

static void iface_close(void *uct)
{
	struct shim_ucx_iface *iface = iface_of(uct);
	void (*next)(void *) = iface->next_ops[SHIM_UCX_IFACE_CLOSE];

	next(uct);
	shim_ucx_iface_free(iface);
}

#define POST_SLOT(slot, name, is_status) [slot] = ep_##name,

/* clang-format off */
static void *const wrappers[SHIM_UCX_SLOTS] = {
	POSTS(POST_SLOT)
	[SHIM_UCX_TAG_RECV] = iface_tag_recv,
	[SHIM_UCX_TAG_RECV_CANCEL] = iface_tag_recv_cancel,
	[SHIM_UCX_EP_FLUSH] = ep_flush,
	[SHIM_UCX_EP_CHECK] = ep_check,
	[SHIM_UCX_EP_CREATE] = ep_create,
	[SHIM_UCX_EP_DESTROY] = ep_destroy,
	[SHIM_UCX_IFACE_FLUSH] = iface_flush,
	[SHIM_UCX_PROGRESS_ENABLE] = progress_enable,
	[SHIM_UCX_PROGRESS] = iface_progress,
	[SHIM_UCX_IFACE_CLOSE] = iface_close,
};
/* clang-format on */

bool shim_ucx_iface_wrap(struct shim_ucx_iface *iface, void *uct)
{
	void **table = uct;

	memcpy(iface->next_ops, table, sizeof(iface->next_ops));
	shim_enter();

	const bool added = add_link(iface, uct);

	shim_leave();
	if (!added)
		return false;
	iface->uct = uct;
	for (size_t slot = 0; slot < SHIM_UCX_SLOTS; slot++)
		if (table[slot] && wrappers[slot])
			table[slot] = wrappers[slot];
	return true;
}

/* Only a callback that is registered while progress is being enabled polls the CQs. */
static struct shim_ucx_iface *iface_being_enabled(const void *arg)
{
	const struct link *link = arg ? find_link(bucket_of(arg), arg) : NULL;

	return link && link->iface->enabling ? link->iface : NULL;
}

void *shim_ucx_progress_for(void *callback, void *arg)
{
	struct shim_ucx_iface *iface = iface_being_enabled(arg);

	if (!iface || (iface->progress && iface->progress != callback))
		return callback;
	iface->is_polled = true;
	if (callback == iface_progress)
		return callback;
	iface->progress = callback;
	return progress_callback;
}

void *shim_ucx_timer_for(void *callback, void *arg)
{
	struct shim_ucx_iface *iface = iface_being_enabled(arg);

	if (!iface || (iface->timer && iface->timer != callback))
		return callback;
	iface->timer = callback;
	return timer_callback;
}

void shim_ucx_last_sweep(void)
{
	for (size_t i = 0; i < MT_COUNT(buckets); i++)
		for (struct link *link = atomic_load(&buckets[i]); link; link = link->next)
			if (atomic_load(&link->uct) &&
			    !shim_lock_is_held(&link->iface->sweeper.lock))
				shim_sweep(&link->iface->sweeper, true);
}
