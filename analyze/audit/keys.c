/*
 * Checks each key against its MR, when the request retires. The device has checked it by then: what
 * the device accepted is no fault, whatever the records say, since there are keys that they do not
 * describe, such as a memory window's.
 */
#include <infiniband/verbs.h>
#include <inttypes.h>
#include <math.h>

#include "analyze/audit/internal.h"
#include "analyze/audit/region.h"
#include "base/units.h"

/* The most that libmlx5 copies out of a CQE, with no check of the key. */
#define SCATTER_BYTES_MAX 64

/* One range that a request names. */
struct use {
	struct mt_audit *audit;
	struct mt_audit_queue *state; /* of the request's queue */
	struct mt_request_ref request;
	const struct mt_connection *connection; /* the request's, or NULL */
	const struct mt_queue *owner; /* the queue at the end that the memory is at */
	const struct mt_region *region; /* NULL if the key is unknown */
	uint64_t addr, length;
	uint32_t key, needs;
	uint32_t nth_sge;
	bool remote;
	bool refused; /* by the device, with the status that a bad key gives */
	bool fault;
	const char *caveat; /* a sentence, or NULL */
};

static void say_subject(const struct use *use, struct mt_text *text)
{
	if (use->remote)
		mt_text_append(text, "The remote range of the ");
	else if (use->request.work.sge_count > 1)
		mt_text_append(text, "SGE %u of the ", use->nth_sge);
	else
		mt_text_append(text, "The ");
	mt_append_request(text, &use->request);
}

static void say_region(const struct use *use, struct mt_finding *finding)
{
	mt_text_append(&finding->text, "%s", use->remote ? "the peer's " : "");
	mt_append_region(&finding->text, &use->region->attr, use->key);
	mt_text_append(&finding->text, ", registered");
	mt_append_caller(&finding->text, &finding->created);
	if (!finding->created.depth)
		mt_append_time(&finding->text, use->region->registered_ns);
	if (use->remote && use->region->origin != use->request.origin)
		mt_append_origin(&finding->text, use->region->origin);
}

static void say_overrun(const struct use *use, struct mt_finding *finding)
{
	const struct mt_overrun overrun =
		mt_region_overrun(&use->region->attr, use->addr, use->length);

	say_subject(use, &finding->text);
	if (overrun.before_bytes)
		mt_text_append(&finding->text, " starts %" PRIu64 " byte%s before%s",
			       overrun.before_bytes, mt_plural(overrun.before_bytes),
			       overrun.past_bytes ? " and" : "");
	if (overrun.past_bytes)
		mt_text_append(&finding->text, " ends %" PRIu64 " byte%s past", overrun.past_bytes,
			       mt_plural(overrun.past_bytes));
	mt_text_append(&finding->text, " ");
	say_region(use, finding);
	finding->outside_bytes = MT_MIN(use->length, overrun.before_bytes + overrun.past_bytes);
}

static void say_missing_access(const struct use *use, struct mt_finding *finding)
{
	say_subject(use, &finding->text);
	mt_text_append(&finding->text, " needs ");
	mt_append_access(&finding->text, use->needs);
	if (use->region->attr.access & use->needs) {
		mt_text_append(&finding->text,
			       ", which is missing from the qp_access_flags of the peer's QP 0x%x",
			       use->owner->number);
		finding->created.depth = 0;
		return;
	}
	mt_text_append(&finding->text, ", which is missing from ");
	say_region(use, finding);
	mt_text_append(&finding->text, ". It has ");
	mt_append_access(&finding->text, use->region->attr.access);
}

static void say_freed(const struct use *use, struct mt_finding *finding)
{
	const int64_t after_ns = mt_elapsed_ns(use->request.post_ns, use->region->freed_ns);
	struct mt_text *text = &finding->text;

	mt_stacks_name(use->audit->stacks, use->region->origin, &use->region->freed_site,
		       &finding->freed);
	mt_text_append(text, "The ");
	mt_append_request(text, &use->request);
	if (finding->kind == MT_DEREG_IN_FLIGHT) {
		mt_text_append(text, " was still %s when its MR was deregistered",
			       use->request.work.op == MT_OP_RECV ? "posted" : "in flight");
	} else {
		mt_text_append(text, " uses %s 0x%x after its MR was deregistered",
			       use->remote ? "rkey" : "lkey", use->key);
	}
	mt_append_caller(text, &finding->freed);
	if (after_ns != MT_NO_TIME && mt_same_clock(use->request.origin, use->region->origin))
		mt_text_append(text, ", %s %s the post", mt_show_ns(fabs((double)after_ns)).text,
			       after_ns > 0 ? "after" : "before");
	mt_text_append(text, ". That was ");
	say_region(use, finding);
}

static void describe(const void *arg, struct mt_finding *finding)
{
	const struct use *use = arg;
	struct mt_text *text = &finding->text;

	finding->key = use->key;
	if (use->region)
		mt_stacks_name(use->audit->stacks, use->region->origin, &use->region->attr.site,
			       &finding->created);
	if (!use->region) {
		mt_text_append(text, "The ");
		mt_append_request(text, &use->request);
		mt_text_append(text, " uses %s 0x%x, which no MR in %s trace has",
			       use->remote ? "rkey" : "lkey", use->key,
			       use->remote ? "the peer's" : "the");
	} else if (finding->kind == MT_OUT_OF_BOUNDS) {
		say_overrun(use, finding);
	} else if (finding->kind == MT_MISSING_ACCESS) {
		say_missing_access(use, finding);
	} else if (finding->kind == MT_WRONG_PD) {
		say_subject(use, text);
		mt_text_append(text, " uses ");
		say_region(use, finding);
		mt_text_append(text, ", which is not in the protection domain of QP 0x%x",
			       use->owner->number);
	} else {
		say_freed(use, finding);
	}
	mt_text_append(text, ".%s%s", use->caveat ? " " : "", use->caveat ? use->caveat : "");
}

/* Returns 1, or a negative errno. */
static int report(const struct use *use, enum mt_finding_kind kind, enum mt_audit_evidence evidence,
		  struct mt_error *err)
{
	const struct mt_region *region = use->region;
	const uint64_t site =
		region ? mt_site_likeness(region->origin, &region->attr.site, region->serial) :
			 use->request.origin->index;
	const struct mt_case found = {
		.kind = kind,
		.evidence = evidence,
		.fault = use->fault,
		.remote = use->remote,
		.likeness = site + (kind == MT_DEREG_IN_FLIGHT ? 0 : use->request.work.op) +
			    (kind == MT_OUT_OF_BOUNDS ? use->state->overrun_likeness : 0),
		.request = &use->request,
		.explains = use->refused,
		.describe = describe,
		.arg = use,
	};
	const int ret = mt_findings_add(&use->audit->findings, &found, err);

	return ret ? ret : 1;
}

/* NULL too if the key has been given to a later MR, which says nothing about this request. */
static const struct mt_region *find_key(const struct mt_join *join, const struct use *use,
					bool *reused)
{
	const struct mt_region *region = mt_join_region(join, use->owner->origin, use->key);

	if (!region || use->key != (use->remote ? region->attr.rkey : region->attr.lkey))
		return NULL;
	*reused = mt_region_made_after(region, use->request.origin, use->request.post_ns);
	return *reused ? NULL : region;
}

static bool is_amiss(const struct use *use, const struct mt_region *region)
{
	const struct mt_overrun overrun = mt_region_overrun(&region->attr, use->addr, use->length);

	return overrun.before_bytes || overrun.past_bytes || use->needs & ~region->attr.access ||
	       mt_region_freed_by(region, use->request.origin, use->request.post_ns);
}

/*
 * The same through an alias, which is judged only if the device refused it. The use then becomes
 * one of the MR behind it, unless the alias alone is wrong. An indirect key that says nothing
 * counts as reused.
 */
static const struct mt_region *find_region(const struct mt_join *join, struct use *use,
					   bool *reused)
{
	const struct mt_region *alias = find_key(join, use, reused), *target = NULL;
	struct use through;

	if (!alias || !alias->attr.indirect)
		return alias;
	through = *use;
	through.key = alias->attr.target_key;
	through.addr = use->addr - alias->attr.addr + alias->attr.target_addr;
	through.caveat = "The request named that MR through an alias key.";
	if (use->refused && through.key)
		target = find_key(join, &through, reused);
	*reused = !target || target->attr.indirect;
	if (*reused)
		return NULL;
	if (is_amiss(use, alias) && !is_amiss(&through, target))
		return alias;
	*use = through;
	return target;
}

/* Returns 1 if the range, the rights or the key's life is wrong. */
static int check_region(const struct use *use, struct mt_error *err)
{
	const enum mt_audit_evidence evidence = use->refused ? MT_SEEN : MT_IF_NO_GAPS;
	const struct mt_mr_data *mr = &use->region->attr;
	const struct mt_overrun overrun = mt_region_overrun(mr, use->addr, use->length);
	const struct mt_qp_data *qp = use->owner->attr;

	/* After ibv_rereg_mr() the records no longer say what the MR was when it was used. */
	if (!use->refused && mr->site.event == MT_MODIFY)
		return 0;
	if (mt_region_freed_by(use->region, use->request.origin, use->request.post_ns)) {
		if (!use->refused && use->remote && use->audit->other_keys)
			return 0;
		return report(use, MT_USE_AFTER_DEREG, evidence, err);
	}
	if (overrun.before_bytes || overrun.past_bytes) {
		/* Each size that is refused is a finding; those that run on behind it are not. */
		if (use->refused)
			use->state->overrun_likeness = mt_hash(&overrun, sizeof(overrun), 0);
		return report(use, MT_OUT_OF_BOUNDS, evidence, err);
	}
	if (use->needs & ~mr->access)
		return report(use, MT_MISSING_ACCESS, evidence, err);
	if (!use->refused || !qp)
		return 0;
	if (use->remote && use->needs & ~qp->access)
		return report(use, MT_MISSING_ACCESS, evidence, err);
	if (qp->pd && mr->pd && qp->pd != mr->pd && !use->owner->srq)
		return report(use, MT_WRONG_PD, evidence, err);
	return 0;
}

/* A key that is missing from the records is a fault only where they hold all the keys. */
static int check_unknown_key(struct use *use, struct mt_error *err)
{
	if (!use->refused || use->audit->other_keys || !use->owner->attr ||
	    use->owner->origin->method == MT_BY_LOG)
		return 0;
	use->region = NULL;
	return report(use, MT_UNKNOWN_KEY, MT_IF_NO_GAPS, err);
}

/* When the program learned that the request was over. */
static int64_t polled_ns(const struct mt_join *join, const struct mt_request *request)
{
	const struct mt_record *completing = request->completing;

	if (!completing || !(completing->flags & MT_HAS_HOST_TIME))
		return MT_NO_TIME;
	return (int64_t)(completing->host_ns - mt_join_start_ns(join));
}

/* What the program can have known of a request when it deregistered an MR. */
struct knowledge {
	int64_t polled_ns, heard_ns, error_ns;
};

/* Whether no message could come for the receive any more at that time. */
static bool is_cut_off(const struct use *use, int64_t at_ns)
{
	const struct mt_queue *queue = use->owner, *peer = mt_recorded_peer(use->connection);

	/* The QPs of an SRQ may all be gone. */
	if (!queue->attr || queue->srq)
		return true;
	if (queue->type == MT_QP_UD)
		return false;
	return queue->attr->peer_qpn == MT_NO_NUMBER ||
	       (peer && peer->destroyed_ns != MT_NO_TIME && peer->destroyed_ns <= at_ns);
}

static int check_in_flight(struct use *use, const struct knowledge *known, struct mt_error *err)
{
	const struct mt_request_ref *request = &use->request;
	const int64_t freed_ns = use->region->freed_ns;

	if (!use->region->freed || use->region->freed_site.event != MT_DESTROY ||
	    freed_ns == MT_NO_TIME || freed_ns <= request->post_ns || request->outcome == MT_LOST ||
	    (known->polled_ns != MT_NO_TIME && known->polled_ns <= freed_ns) ||
	    (known->error_ns != MT_NO_TIME && known->error_ns <= freed_ns))
		return 0;
	if (use->refused)
		return report(use, MT_DEREG_IN_FLIGHT, MT_SEEN, err);
	if (request->work.op == MT_OP_RECV && request->status != MT_STATUS_SUCCESS) {
		use->fault = !is_cut_off(use, freed_ns);
		use->caveat = "No message came for it; one would have failed.";
	} else if (!use->needs && known->heard_ns != MT_NO_TIME && known->heard_ns <= freed_ns) {
		use->fault = false;
		use->caveat =
			"A receive had been polled since, which may have shown that it was done.";
	} else if (request->status == MT_STATUS_SUCCESS) {
		use->caveat = "It succeeded this time, but its completion had not been polled.";
	}
	return report(use, MT_DEREG_IN_FLIGHT, MT_IF_ALL_SEEN, err);
}

/*
 * Whether a success proves the local keys right. A receive is checked only as far as it is filled.
 */
static bool local_keys_accepted(const struct mt_request *request)
{
	if (request->status != MT_STATUS_SUCCESS)
		return false;
	if (request->work.op == MT_OP_RECV)
		return request->completion && request->completion->opcode == MT_CQE_RESP_WR_IMM;
	return !(mt_op_traits(request->work.op) & MT_OP_WRITES_LOCAL) ||
	       request->work.length > SCATTER_BYTES_MAX;
}

/* Returns 1 if it reported anything. */
static int check_local(struct use *use, const struct mt_join *join,
		       const struct mt_request *request, const struct knowledge *known,
		       struct mt_error *err)
{
	const enum mt_op op = request->work.op;
	const bool accepted = local_keys_accepted(request);
	struct mt_sge sges[MT_SGE_MAX];
	const uint32_t count = mt_request_sges(request, sges);
	const struct mt_sge *unknown = NULL;
	int ret = 0;

	if (op == MT_OP_RECV || mt_op_traits(op) & MT_OP_WRITES_LOCAL)
		use->needs = IBV_ACCESS_LOCAL_WRITE;
	use->refused = request->status == IBV_WC_LOC_PROT_ERR;
	for (uint32_t i = 0; i < count && !ret; i++) {
		bool reused = false;

		if (!sges[i].length)
			continue;
		use->addr = sges[i].addr;
		use->length = sges[i].length;
		use->key = sges[i].lkey;
		use->nth_sge = i;
		use->region = find_region(join, use, &reused);
		if (!use->region && !reused && !unknown)
			unknown = &sges[i];
		if (use->region && !accepted)
			ret = check_region(use, err);
		if (use->region && !ret)
			ret = check_in_flight(use, known, err);
	}
	if (ret || !unknown)
		return ret;
	use->key = unknown->lkey;
	return check_unknown_key(use, err);
}

static struct use remote_use(struct mt_audit *audit, const struct mt_refusal *about)
{
	const struct mt_request_ref *request = &about->request;
	const enum mt_op op = request->work.op;
	const bool atomic = mt_op_traits(op) & MT_OP_IS_ATOMIC;

	return (struct use){
		.audit = audit,
		.state = about->state,
		.request = *request,
		.owner = mt_recorded_peer(about->connection),
		.addr = request->work.remote_addr,
		.length = request->work.length,
		.key = request->work.rkey,
		.needs = atomic		       ? IBV_ACCESS_REMOTE_ATOMIC :
			 op == MT_OP_RDMA_READ ? IBV_ACCESS_REMOTE_READ :
						 IBV_ACCESS_REMOTE_WRITE,
		.remote = true,
		/* A QP that lacks the right may call the request invalid instead. */
		.refused = request->status == IBV_WC_REM_ACCESS_ERR ||
			   request->status == IBV_WC_REM_INV_REQ_ERR,
		.fault = true,
	};
}

/* Returns 1 if it reported anything, or kept the request to look at it again. */
static int check_remote(const struct use *local, const struct mt_join *join,
			const struct mt_request *request, struct mt_error *err)
{
	struct mt_audit *audit = local->audit;
	struct mt_refusal about, *refusal;
	bool reused = false;
	struct use use;
	int ret = 0;

	if (!(request->work.traits & MT_WQE_HAS_REMOTE) || !request->work.length)
		return 0;
	/* Nothing comes back on a UC QP, so there a success says nothing about the peer. */
	if (request->status == MT_STATUS_SUCCESS && request->queue->type != MT_QP_UC)
		return 0;
	about = (struct mt_refusal){ local->request, request->connection, local->state,
				     polled_ns(join, request) };
	use = remote_use(audit, &about);
	if (use.owner)
		use.region = find_region(join, &use, &reused);
	if (use.region)
		ret = check_region(&use, err);
	if (ret || reused)
		return ret;
	if (!use.refused || audit->refusals.count == MT_FAULT_CAUSES_MAX) {
		audit->unchecked_remote += !use.owner && !mt_request_failed(request);
		return 0;
	}
	refusal = mt_vec_push(&audit->refusals);
	if (!refusal)
		return mt_fail_memory(err);
	*refusal = about;
	return 1;
}

static __attribute__((noinline)) int check_uses(struct mt_audit *audit, const struct mt_join *join,
						const struct mt_request *request, int64_t heard_ns,
						struct mt_error *err)
{
	struct knowledge known = { polled_ns(join, request), heard_ns, request->queue->error_ns };
	struct use use = { .audit = audit,
			   .state = mt_audit_queue(audit, request->queue),
			   .connection = request->connection,
			   .owner = request->queue,
			   .fault = true };
	int local, remote;

	/* The records of two threads need not be in the order of their times. */
	if (request->outcome == MT_OUTSTANDING && request->queue->closed)
		known.polled_ns = audit->entry_ns;
	mt_request_ref_take(&use.request, request);
	local = check_local(&use, join, request, &known, err);
	if (local < 0)
		return local;
	remote = check_remote(&use, join, request, err);
	return remote ? remote : local && use.refused;
}

int mt_check_keys(struct mt_audit *audit, const struct mt_join *join,
		  const struct mt_request *request, struct mt_audit_queue *state,
		  struct mt_error *err)
{
	int64_t heard_ns = MT_NO_TIME;

	if (!request->posting || request->queue->is_wire || request->post_ns == MT_NO_TIME ||
	    request->work.traits & (MT_WQE_MALFORMED | MT_WQE_TYPE_GUESSED))
		return 0;
	if (state->heard_ns.count && request->work.op != MT_OP_RECV)
		heard_ns = mt_first_heard_ns(state, request->post_ns);
	/* Nearly all requests: the device checked their keys, and no MR went while they ran. */
	if (audit->last_freed_ns <= request->post_ns && request->queue->type != MT_QP_UC &&
	    local_keys_accepted(request))
		return 0;
	return check_uses(audit, join, request, heard_ns, err);
}

/* The range and the rights are right, so the question left is whether the MR was gone in time. */
static int check_freed_at_peer(struct use *use, int64_t polled, struct mt_error *err)
{
	const int64_t freed_after_ns = mt_elapsed_ns(polled, use->region->freed_ns);
	const bool one_clock = mt_same_clock(use->request.origin, use->region->origin);
	struct mt_offset offset = { 0, 0 };

	if (!use->region->freed || use->region->freed_site.event != MT_DESTROY ||
	    freed_after_ns == MT_NO_TIME || use->request.status != IBV_WC_REM_ACCESS_ERR)
		return 0;
	if (!one_clock && !mt_skew_offset(use->audit->analysis.used, use->request.origin,
					  use->region->origin, &offset))
		use->caveat =
			"That order is by the clocks of two hosts, which are not known to agree.";
	if (freed_after_ns > offset.high_ns)
		return 0;
	if (freed_after_ns > offset.low_ns) {
		use->fault = false;
		use->caveat =
			"The two hosts' clocks do not agree well enough to be sure of that order.";
	}
	return report(use, one_clock ? MT_DEREG_IN_FLIGHT : MT_USE_AFTER_DEREG, MT_SEEN, err);
}

static int check_refusal(struct mt_audit *audit, const struct mt_join *join,
			 const struct mt_refusal *refusal, struct mt_error *err)
{
	struct use use = remote_use(audit, refusal);
	bool reused = false;
	int ret;

	if (!use.owner) {
		audit->unchecked_remote++;
		return 0;
	}
	use.region = find_region(join, &use, &reused);
	if (!use.region && !reused && use.request.status == IBV_WC_REM_ACCESS_ERR)
		return check_unknown_key(&use, err);
	if (!use.region)
		return 0;
	ret = check_region(&use, err);
	return ret ? ret : check_freed_at_peer(&use, refusal->polled_ns, err);
}

int mt_check_refusals(struct mt_audit *audit, const struct mt_join *join, struct mt_error *err)
{
	for (size_t i = 0; i < audit->refusals.count; i++) {
		const int ret = check_refusal(audit, join, &audit->refusals.items[i], err);

		if (ret < 0)
			return ret;
		audit->unexplained += !ret;
	}
	return 0;
}
