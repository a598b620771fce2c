#include "capture/shim/failure.h"

#include <errno.h>
#include <stdio.h>
#include <sys/resource.h>

#include "capture/shim/arguments.h"
#include "capture/shim/queue.h"
#include "capture/shim/site.h"

/* A program may retry for ever. Past this many, a failure that repeats the last is left out. */
#define REPEATS_MAX 100
/* The creating functions lie this near the start of libibverbs' private table, in any release. */
#define PRIVATE_WORDS 48

/* So that a call that the kernel refused is not taken for the provider's refusal too. */
static _Thread_local uint32_t kernel_failures __attribute__((tls_model("initial-exec")));

static bool is_worth_recording(const struct mt_failed_call_data *call)
{
	static char last_call[sizeof(call->call)];
	static uint32_t last_error, repeats;

	if (call->error != last_error || strcmp(call->call, last_call) != 0)
		repeats = 0;
	last_error = call->error;
	memcpy(last_call, call->call, sizeof(last_call));
	repeats += repeats <= REPEATS_MAX;
	return repeats <= REPEATS_MAX;
}

SHIM_COLD static void tell(const struct shim_change *change, int error, bool by_library)
{
	struct mt_failed_call_data call = { .error = (uint32_t)error, .by_library = by_library };
	struct shim_subject subject = shim_about_device(change->context->device);
	struct rlimit limit;

	shim_site(&call.site, change->command.event);
	if (!getrlimit(RLIMIT_MEMLOCK, &limit))
		call.memlock_bytes = limit.rlim_cur == RLIM_INFINITY ? UINT64_MAX : limit.rlim_cur;
	shim_enter();
	shim_describe_call(change, &call);
	/* An MR's number is its key, which scrubbing would not find here. */
	if (change->object && change->command.kind != MT_MR)
		subject = change->object->subject;
	if (is_worth_recording(&call))
		shim_emit(MT_FAILED_CALL, subject, 0, 0, &call, sizeof(call));
	shim_leave();
}

void shim_tell_failure(const struct shim_change *change, int error)
{
	/* libibverbs takes these to mean an older kernel, and sends the command by write(). */
	if (error == ENOTTY || error == EPROTONOSUPPORT)
		return;
	kernel_failures++;
	tell(change, error, false);
}

static bool is_too_large(const struct shim_qp *qp, const struct ibv_send_wr *wr)
{
	uint64_t inline_bytes = 0;

	if ((uint32_t)wr->num_sge > qp->data.max_send_sge)
		return true;
	for (int i = 0; wr->send_flags & IBV_SEND_INLINE && i < wr->num_sge; i++)
		inline_bytes += wr->sg_list[i].length;
	return inline_bytes > qp->data.max_inline_bytes;
}

SHIM_COLD int shim_refused_post(const struct shim_object *queue, const char *name,
				const struct ibv_send_wr *wr, int error)
{
	static _Atomic uint32_t told;

	/* ENOMEM is otherwise a full queue, and a healthy program may post until it gets that. */
	if ((abs(error) == ENOMEM && !(wr && is_too_large((const struct shim_qp *)queue, wr))) ||
	    atomic_load_explicit(&told, memory_order_relaxed) >= REPEATS_MAX)
		return error;
	atomic_fetch_add_explicit(&told, 1, memory_order_relaxed);

	struct mt_failed_call_data call = { .error = (uint32_t)abs(error), .by_library = true };
	const int saved_errno = errno;
	const int used = snprintf(call.arguments, sizeof(call.arguments), "%s=0x%x",
				  strstr(name, "srq") ? "srq" : "qp", queue->subject.number);
	int cancel_state;

	mt_copy_text(call.call, sizeof(call.call), name);
	if (wr)
		snprintf(call.arguments + used, sizeof(call.arguments) - (size_t)used,
			 " opcode=%u num_sge=%d send_flags=0x%x", wr->opcode, wr->num_sge,
			 wr->send_flags);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	shim_site(&call.site, MT_MODIFY);
	shim_emit(MT_FAILED_CALL, queue->subject, 0, 0, &call, sizeof(call));
	pthread_setcancelstate(cancel_state, NULL);
	errno = saved_errno;
	return error;
}

static void tell_refusal(struct ibv_context *verbs, struct shim_change *change)
{
	const int error = errno;
	int cancel_state;

	change->context = shim_context_of_verbs(verbs);
	change->command.event = MT_CREATE;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	if (change->context)
		tell(change, error, true);
	pthread_setcancelstate(cancel_state, NULL);
	errno = error;
}

SHIM_COLD static void refused_qp(struct ibv_context *verbs, enum ibv_qp_type type,
				 const struct ibv_qp_cap *cap)
{
	struct shim_change change = { .command.kind = MT_QP };

	change.command.in.create_qp = (struct ib_uverbs_ex_create_qp){
		.qp_type = (uint8_t)type,
		.max_send_wr = cap->max_send_wr,
		.max_recv_wr = cap->max_recv_wr,
		.max_send_sge = cap->max_send_sge,
		.max_recv_sge = cap->max_recv_sge,
		.max_inline_data = cap->max_inline_data,
	};
	tell_refusal(verbs, &change);
}

SHIM_COLD static void refused_cq(struct ibv_context *verbs, int entries, int vector)
{
	struct shim_change change = { .command.kind = MT_CQ };

	change.command.in.create_cq.cqe = (uint32_t)entries;
	change.command.in.create_cq.comp_vector = (uint32_t)vector;
	tell_refusal(verbs, &change);
}

SHIM_COLD static void refused_srq(struct ibv_context *verbs, const struct ibv_srq_attr *attr)
{
	struct shim_change change = { .command.kind = MT_SRQ };

	change.command.in.create_srq.max_wr = attr->max_wr;
	change.command.in.create_srq.max_sge = attr->max_sge;
	tell_refusal(verbs, &change);
}

SHIM_COLD static void refused_ah(struct ibv_context *verbs, const struct ibv_ah_attr *attr)
{
	struct shim_change change = { .command.kind = SHIM_ADDRESS_HANDLE };
	struct ib_uverbs_ah_attr *in = &change.command.in.create_ah.attr;

	*in = (struct ib_uverbs_ah_attr){
		.grh.sgid_index = attr->grh.sgid_index,
		.dlid = attr->dlid,
		.sl = attr->sl,
		.is_global = attr->is_global,
		.port_num = attr->port_num,
	};
	memcpy(in->grh.dgid, attr->grh.dgid.raw, sizeof(in->grh.dgid));
	tell_refusal(verbs, &change);
}

/* libibverbs keeps the provider's functions in the context too, but does not call them there. */
#define PROVIDER(verbs, name) ((__typeof__(name) *)(void (*)(void))(verbs)->ops._compat_##name)

static struct ibv_qp *create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	const uint32_t before = kernel_failures;
	struct ibv_qp *qp = PROVIDER(pd->context, create_qp)(pd, attr);

	if (!qp && kernel_failures == before)
		refused_qp(pd->context, attr->qp_type, &attr->cap);
	return qp;
}

static struct ibv_qp *create_qp_ex(struct ibv_context *verbs, struct ibv_qp_init_attr_ex *attr)
{
	const struct shim_context *context = shim_context_of_verbs(verbs);
	const uint32_t before = kernel_failures;
	struct ibv_qp *qp;

	/* The program has closed the context's descriptor. */
	if (!context) {
		errno = EBADF;
		return NULL;
	}
	qp = context->create_qp_ex(verbs, attr);
	if (!qp && kernel_failures == before)
		refused_qp(verbs, attr->qp_type, &attr->cap);
	return qp;
}

static struct ibv_cq *create_cq(struct ibv_context *verbs, int entries,
				struct ibv_comp_channel *channel, int vector)
{
	const uint32_t before = kernel_failures;
	struct ibv_cq *cq = PROVIDER(verbs, create_cq)(verbs, entries, channel, vector);

	if (!cq && kernel_failures == before)
		refused_cq(verbs, entries, vector);
	return cq;
}

static struct ibv_srq *create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *attr)
{
	const uint32_t before = kernel_failures;
	struct ibv_srq *srq = PROVIDER(pd->context, create_srq)(pd, attr);

	if (!srq && kernel_failures == before)
		refused_srq(pd->context, &attr->attr);
	return srq;
}

static struct ibv_ah *create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	const uint32_t before = kernel_failures;
	struct ibv_ah *ah = PROVIDER(pd->context, create_ah)(pd, attr);

	if (!ah && kernel_failures == before)
		refused_ah(pd->context, attr);
	return ah;
}

/* The table's layout is private, so a slot is known by holding the function, and being alone in it.
 */
static void replace(uintptr_t *table, uintptr_t function, uintptr_t wrapper)
{
	uintptr_t *slot = NULL;

	for (size_t i = 0; function && i < PRIVATE_WORDS; i++) {
		if (table[i] != function)
			continue;
		if (slot)
			return;
		slot = &table[i];
	}
	if (slot)
		__atomic_store_n(slot, wrapper, __ATOMIC_RELEASE);
}

void shim_watch_refusals(struct shim_context *context, struct ibv_context *verbs)
{
	struct verbs_context *extended = verbs_get_ctx_op(verbs, priv);
	uintptr_t *table = extended ? (uintptr_t *)extended->priv : NULL;
	uintptr_t last;

	if (!table || !shim_peek(&last, &table[PRIVATE_WORDS - 1], sizeof(last)))
		return;
#define REPLACE(name) replace(table, (uintptr_t)verbs->ops._compat_##name, (uintptr_t)(name))
	REPLACE(create_qp);
	REPLACE(create_cq);
	REPLACE(create_srq);
	REPLACE(create_ah);
#undef REPLACE
	if (!extended->create_qp_ex || extended->create_qp_ex == create_qp_ex)
		return;
	context->create_qp_ex = extended->create_qp_ex;
	__atomic_store_n(&extended->create_qp_ex, create_qp_ex, __ATOMIC_RELEASE);
}
