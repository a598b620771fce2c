#include "analyze/audit/findings.h"

struct mt_folded {
	struct mt_finding finding;
	uint64_t key[2]; /* in its map */
	enum mt_audit_evidence evidence; /* of the case that the finding describes */
	uint64_t counts[MT_EVIDENCE_COUNT];
};

static const struct {
	const char *name, *title, *advice;
} kinds[MT_FINDING_KIND_COUNT] = {
	[MT_USE_AFTER_DEREG] = {
		"use_after_dereg", "key used after its MR was deregistered",
		"Keep the MR until its last use, or use the key of the current registration.",
	},
	[MT_DEREG_IN_FLIGHT] = {
		"dereg_in_flight", "MR deregistered with requests in flight",
		"Poll the completions, or destroy the QP, before ibv_dereg_mr().",
	},
	[MT_OUT_OF_BOUNDS] = {
		"out_of_bounds", "range outside its MR",
		"Correct the address, length or key, or register the whole buffer.",
	},
	[MT_MISSING_ACCESS] = {
		"missing_access", "missing access rights",
		"Add the flag in ibv_reg_mr(); the target QP's qp_access_flags need remote rights too.",
	},
	[MT_WRONG_PD] = {
		"wrong_pd", "MR of another protection domain",
		"Register the memory in the protection domain of the QP.",
	},
	[MT_UNKNOWN_KEY] = {
		"unknown_key", "key of no registered MR",
		"Check where the key comes from: an lkey and an rkey may have been mixed up, or it may be another device's.",
	},
	[MT_NO_RECEIVE] = {
		"no_receive", "send that found no receive",
		"Post a receive for every SEND and RDMA_WRITE_IMM before the peer can send it.",
	},
	[MT_UNSIGNALED_FULL] = {
		"unsignaled_full", "send queue filled with unsignaled requests",
		"Set IBV_SEND_SIGNALED at least once for each queue's worth of requests, and poll it.",
	},
	[MT_NEVER_FREED] = {
		"never_freed", "never freed",
		"The kernel frees these when the process ends; they matter if their number grows.",
	},
};

const char *mt_finding_kind_name(enum mt_finding_kind kind)
{
	return kinds[kind].name;
}

const char *mt_finding_kind_title(enum mt_finding_kind kind)
{
	return kinds[kind].title;
}

uint64_t mt_site_likeness(const struct mt_origin *origin, const struct mt_site *site,
			  uint64_t fallback)
{
	if (mt_all_zero(site->frames, sizeof(site->frames)))
		return mt_hash(&fallback, sizeof(fallback), origin->index);
	return mt_hash(site->frames, sizeof(site->frames), origin->index);
}

static void describe(const struct mt_case *found, struct mt_folded *folded)
{
	const struct mt_request_ref *request = found->request;

	folded->evidence = found->evidence;
	folded->finding = (struct mt_finding){
		.kind = found->kind,
		.fault = found->fault,
		.remote = found->remote,
		.count = 1,
		.advice = kinds[found->kind].advice,
		.origin = request ? request->origin : NULL,
		.qpn = request && !request->in_srq ? request->number : MT_NO_NUMBER,
		.key = MT_NO_NUMBER,
		.at_ns = request ? request->post_ns : MT_NO_TIME,
	};
	found->describe(found->arg, &folded->finding);
}

/* A new finding under that key in the map, or NULL when out of memory. */
static struct mt_folded *put_new(struct mt_map *map, uint64_t a, uint64_t b,
				 const struct mt_case *found)
{
	struct mt_folded *folded = calloc(1, sizeof(*folded));

	if (!folded || !mt_map_put(map, a, b, folded)) {
		free(folded);
		return NULL;
	}
	folded->key[0] = a;
	folded->key[1] = b;
	describe(found, folded);
	return folded;
}

int mt_findings_add(struct mt_findings *findings, const struct mt_case *found, struct mt_error *err)
{
	const uint64_t sort = (uint64_t)found->kind << 2 | found->fault << 1 | found->remote;
	struct mt_folded *folded = mt_map_get(&findings->by_likeness, sort, found->likeness);
	uint32_t *listed = &findings->listed[found->fault][found->evidence];

	if (found->explains && findings->causes.count < MT_FAULT_CAUSES_MAX &&
	    !mt_map_get(&findings->causes, found->request->sequence, 0) &&
	    !put_new(&findings->causes, found->request->sequence, 0, found))
		return mt_fail_memory(err);
	if (!folded && *listed == MT_FINDINGS_MAX) {
		findings->unlisted[found->fault][found->evidence]++;
		return 0;
	}
	if (!folded) {
		if (!mt_vec_reserve(&findings->folded, findings->folded.count + 1))
			return mt_fail_memory(err);
		folded = put_new(&findings->by_likeness, sort, found->likeness, found);
		if (!folded)
			return mt_fail_memory(err);
		findings->folded.items[findings->folded.count++] = folded;
		++*listed;
	} else if (found->evidence < folded->evidence) {
		describe(found, folded);
	}
	folded->counts[found->evidence]++;
	return 0;
}

static uint64_t sum_accepted(const uint64_t counts[MT_EVIDENCE_COUNT],
			     enum mt_audit_evidence accepted)
{
	uint64_t sum = 0;

	for (uint32_t evidence = 0; evidence <= accepted; evidence++)
		sum += counts[evidence];
	return sum;
}

/* Returns how many cases there are of the sort. */
static uint64_t list(const struct mt_findings *findings, bool faults,
		     struct mt_audit_result *result)
{
	uint64_t total = sum_accepted(findings->unlisted[faults], findings->accepted);
	uint32_t listed = 0;

	result->unlisted += total;
	for (size_t i = 0; i < findings->folded.count; i++) {
		struct mt_folded *folded = findings->folded.items[i];
		const uint64_t count = sum_accepted(folded->counts, findings->accepted);

		if (folded->finding.fault != faults || !count)
			continue;
		folded->finding.count = count;
		total += count;
		if (listed++ < MT_FINDINGS_MAX)
			result->findings[result->finding_count++] = &folded->finding;
		else
			result->unlisted += count;
	}
	return total;
}

int mt_findings_finish(struct mt_findings *findings, enum mt_audit_evidence accepted,
		       struct mt_audit_result *result, struct mt_error *err)
{
	result->findings = calloc(findings->folded.count + 1, sizeof(void *));
	if (!result->findings)
		return mt_fail_memory(err);
	findings->accepted = accepted;
	result->faults = list(findings, true, result);
	result->notes = list(findings, false, result);
	return 0;
}

const struct mt_finding *mt_findings_cause(const struct mt_findings *findings, uint64_t sequence)
{
	const struct mt_folded *folded = mt_map_get(&findings->causes, sequence, 0);

	return folded && folded->evidence <= findings->accepted ? &folded->finding : NULL;
}

static struct mt_folded *put_copy(struct mt_map *map, const struct mt_folded *folded)
{
	struct mt_folded *copy = malloc(sizeof(*copy));

	if (!copy || !mt_map_put(map, folded->key[0], folded->key[1], copy)) {
		free(copy);
		return NULL;
	}
	*copy = *folded;
	return copy;
}

bool mt_findings_copy(struct mt_findings *to, const struct mt_findings *from)
{
	const struct mt_folded *cause;

	*to = (struct mt_findings){ 0 };
	memcpy(to->listed, from->listed, sizeof(to->listed));
	memcpy(to->unlisted, from->unlisted, sizeof(to->unlisted));
	for (size_t i = 0; i < from->folded.count; i++) {
		struct mt_folded **slot = mt_vec_push(&to->folded);

		if (!slot)
			return false;
		*slot = put_copy(&to->by_likeness, from->folded.items[i]);
		if (!*slot)
			return false;
	}
	for (size_t cursor = 0; (cause = mt_map_next(&from->causes, &cursor));)
		if (!put_copy(&to->causes, cause))
			return false;
	return true;
}

void mt_findings_free(struct mt_findings *findings)
{
	free(findings->folded.items);
	mt_map_free(&findings->by_likeness, free);
	mt_map_free(&findings->causes, free);
}
