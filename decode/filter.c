#include "decode/filter.h"

#include <fnmatch.h>
#include <strings.h>

#include "base/units.h"

#define QPN_MAX 0xffffff

static int for_each_word(struct mt_filter *filter, const char *list,
			 int (*add)(struct mt_filter *filter, const char *word,
				    struct mt_error *err),
			 struct mt_error *err)
{
	for (;;) {
		const size_t length = strcspn(list, ",");
		char word[sizeof(struct mt_name_pattern)];
		int ret;

		mt_copy_text(word, MT_MIN(length + 1, sizeof(word)), list);
		ret = add(filter, word, err);
		if (ret || !list[length])
			return ret;
		list += length + 1;
	}
}

static int add_qpn(struct mt_filter *filter, const char *word, struct mt_error *err)
{
	uint64_t qpn;

	if (!mt_parse_u64(word, &qpn) || qpn > QPN_MAX)
		return mt_fail(err, EINVAL,
			       "expected QP numbers of up to 24 bits, as 0x24d or 589");
	if (!mt_vec_reserve(&filter->qpns, filter->qpns.count + 1))
		return mt_fail_memory(err);
	filter->qpns.items[filter->qpns.count++] = (uint32_t)qpn;
	return 0;
}

static int add_opcode(struct mt_filter *filter, const char *word, struct mt_error *err)
{
	filter->by_opcode = true;
	for (uint32_t op = 0; op < MT_OP_COUNT; op++) {
		if (!strcasecmp(word, mt_op_name((enum mt_op)op))) {
			filter->ops[op] = true;
			return 0;
		}
	}
	for (uint32_t opcode = 0; opcode < MT_CQE_OPCODE_COUNT; opcode++) {
		if (!strcasecmp(word, mt_cqe_opcode_name((enum mt_cqe_opcode)opcode))) {
			filter->cqe_opcodes |= 1U << opcode;
			return 0;
		}
	}
	return mt_fail(
		err, EINVAL,
		"expected operations (SEND, SEND_IMM, RDMA_WRITE, RDMA_WRITE_IMM, RDMA_READ, "
		"ATOMIC_CS, ATOMIC_FA, UMR, RECV...) or CQE opcodes (REQ, RESP_SEND, "
		"RESP_SEND_IMM, RESP_WR_IMM, REQ_ERR, RESP_ERR...)");
}

static int add_ranks(struct mt_filter *filter, const char *word, struct mt_error *err)
{
	const char *dash = strchr(word, '-');
	char text[sizeof(struct mt_name_pattern)];
	uint64_t first, last;

	mt_copy_text(text, strcspn(word, "-") + 1, word);
	if (!mt_parse_u64(text, &first) || !mt_parse_u64(dash ? dash + 1 : word, &last) ||
	    first > last || last > INT32_MAX)
		return mt_fail(err, EINVAL, "expected ranks or ranges of them, as 3 or 0-7,12");
	if (!mt_vec_reserve(&filter->ranks, filter->ranks.count + 1))
		return mt_fail_memory(err);
	filter->ranks.items[filter->ranks.count++] =
		(struct mt_rank_range){ (int32_t)first, (int32_t)last };
	return 0;
}

static int add_pattern(struct mt_name_patterns *patterns, const char *word, struct mt_error *err)
{
	struct mt_name_pattern *pattern;

	if (!*word)
		return mt_fail(err, EINVAL, "expected names, with commas between them");
	pattern = mt_vec_push(patterns);
	if (!pattern)
		return mt_fail_memory(err);
	mt_copy_text(pattern->text, sizeof(pattern->text), word);
	return 0;
}

static int add_host(struct mt_filter *filter, const char *word, struct mt_error *err)
{
	return add_pattern(&filter->hosts, word, err);
}

static int add_nic(struct mt_filter *filter, const char *word, struct mt_error *err)
{
	return add_pattern(&filter->nics, word, err);
}

int mt_filter_add_ranks(struct mt_filter *filter, const char *list, struct mt_error *err)
{
	return for_each_word(filter, list, add_ranks, err);
}

int mt_filter_add_hosts(struct mt_filter *filter, const char *list, struct mt_error *err)
{
	return for_each_word(filter, list, add_host, err);
}

int mt_filter_add_nics(struct mt_filter *filter, const char *list, struct mt_error *err)
{
	return for_each_word(filter, list, add_nic, err);
}

int mt_filter_add_qpns(struct mt_filter *filter, const char *list, struct mt_error *err)
{
	return for_each_word(filter, list, add_qpn, err);
}

int mt_filter_add_opcodes(struct mt_filter *filter, const char *list, struct mt_error *err)
{
	return for_each_word(filter, list, add_opcode, err);
}

bool mt_filter_is_empty(const struct mt_filter *filter)
{
	return !filter ||
	       !(filter->qpns.count || filter->by_opcode || filter->errors || filter->run ||
		 filter->has_from || filter->has_to || mt_filter_names_origins(filter));
}

bool mt_filter_names_origins(const struct mt_filter *filter)
{
	return filter && (filter->ranks.count || filter->hosts.count || filter->nics.count);
}

bool mt_filter_needs_outcome(const struct mt_filter *filter)
{
	return filter && (filter->errors || filter->cqe_opcodes);
}

static bool selects_qpn(const struct mt_filter *filter, uint32_t qpn)
{
	for (size_t i = 0; i < filter->qpns.count; i++)
		if (filter->qpns.items[i] == qpn)
			return true;
	return !filter->qpns.count;
}

static bool selects_queue(const struct mt_filter *filter, const struct mt_queue *queue)
{
	return selects_qpn(filter, queue && !queue->is_srq ? queue->number : MT_NO_NUMBER);
}

static bool selects_rank(const struct mt_filter *filter, int32_t rank)
{
	for (size_t i = 0; i < filter->ranks.count; i++)
		if (rank >= filter->ranks.items[i].first && rank <= filter->ranks.items[i].last)
			return true;
	return !filter->ranks.count;
}

static bool selects_name(const struct mt_name_patterns *patterns, const char *name)
{
	for (size_t i = 0; *name && i < patterns->count; i++)
		if (!fnmatch(patterns->items[i].text, name, FNM_CASEFOLD))
			return true;
	return !patterns->count;
}

/* A host also answers to its name without the domain. An IPv4 address has no such name. */
static bool selects_host(const struct mt_filter *filter, const char *host)
{
	char short_name[sizeof(((struct mt_origin *)NULL)->host)];

	if (selects_name(&filter->hosts, host))
		return true;
	mt_copy_text(short_name, strcspn(host, ".") + 1, host);
	return host[strspn(host, "0123456789.")] && selects_name(&filter->hosts, short_name);
}

static bool names_process(const struct mt_filter *filter, const struct mt_origin *origin)
{
	return selects_rank(filter, origin->rank) && selects_host(filter, origin->host);
}

bool mt_filter_names(const struct mt_filter *filter, const struct mt_origin *origin)
{
	return names_process(filter, origin) && selects_name(&filter->nics, origin->device);
}

static bool selects_run(const struct mt_filter *filter, const struct mt_origin *origin)
{
	return !filter->run || filter->run == origin->run;
}

bool mt_filter_origin(const struct mt_filter *filter, const struct mt_origin *origin)
{
	return selects_run(filter, origin) &&
	       (!mt_filter_names_origins(filter) || mt_filter_names(filter, origin));
}

bool mt_filter_figures(const struct mt_filter *filter, const struct mt_origin *origin)
{
	if (!filter || origin->device[0])
		return !filter || mt_filter_origin(filter, origin);
	return selects_run(filter, origin) && names_process(filter, origin) &&
	       (origin->method != MT_BY_LOG || !filter->nics.count);
}

static bool selects_object(const struct mt_filter *filter, const struct mt_record *record)
{
	const struct mt_origin *origin = record->origin;
	/* What is about a process as a whole has no NIC, and goes with each of that process's. */
	const bool named =
		origin->device[0] ? mt_filter_names(filter, origin) : names_process(filter, origin);
	struct mt_loss_data loss;

	if (record->kind != MT_LOSS)
		return named && selects_run(filter, origin);
	mt_record_get(record, &loss, offsetof(struct mt_loss_data, text));
	return named || origin->method != MT_BY_RINGS || loss.cause == MT_LOSS_BLOCK;
}

/* What comes before its origin's first time counts as being at the start. */
static bool selects_time(const struct mt_filter *filter, int64_t at_ns)
{
	if (at_ns == MT_NO_TIME || at_ns < 0)
		at_ns = 0;
	return (!filter->has_from || at_ns >= filter->from_ns) &&
	       (!filter->has_to || at_ns <= filter->to_ns);
}

static bool selects_opcode(const struct mt_filter *filter, enum mt_op op,
			   const struct mt_completion *completion)
{
	return !filter->by_opcode || ((uint32_t)op < MT_OP_COUNT && filter->ops[op]) ||
	       (completion && filter->cqe_opcodes >> completion->opcode & 1);
}

bool mt_filter_entry(const struct mt_filter *filter, const struct mt_entry *entry)
{
	const struct mt_record *record = entry->record;
	const struct mt_completion *completion = &entry->completion;

	if (!filter)
		return true;
	if (!mt_kind_is_entry(record->kind))
		return selects_object(filter, record);
	/* A packet goes with the recorded QP that sent it. */
	if (!mt_filter_origin(filter, entry->queue ? entry->queue->origin : record->origin) ||
	    !selects_time(filter, entry->at_ns) ||
	    !(entry->queue || entry->role != MT_OTHER ? selects_queue(filter, entry->queue) :
							selects_qpn(filter, record->number)))
		return false;
	if (entry->role == MT_POSTS)
		return !filter->errors && selects_opcode(filter, entry->work.op, NULL);
	if (entry->role == MT_COMPLETES)
		return (!filter->errors ||
			completion->traits & (MT_CQE_ERROR | MT_CQE_SIGNATURE)) &&
		       selects_opcode(filter, completion->op, completion);
	/* Wire events and error lines always count as errors. */
	return !entry->request || selects_opcode(filter, entry->request->work.op, NULL);
}

static bool selects_request_time(const struct mt_filter *filter, const struct mt_request *request)
{
	if (!filter->receives_by_completion || request->work.op != MT_OP_RECV)
		return selects_time(filter, request->at_ns);
	return request->outcome != MT_PENDING &&
	       selects_time(filter, request->done_by_ns != MT_NO_TIME ? request->done_by_ns :
									request->at_ns);
}

bool mt_filter_request(const struct mt_filter *filter, const struct mt_request *request)
{
	return !filter ||
	       (mt_filter_origin(filter, request->queue->origin) &&
		selects_request_time(filter, request) && selects_queue(filter, request->queue) &&
		(!filter->errors || mt_request_failed(request)) &&
		selects_opcode(filter, request->work.op,
			       request->outcome == MT_COMPLETED ? request->completion : NULL));
}
