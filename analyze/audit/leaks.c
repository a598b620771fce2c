/* MRs, QPs and CQs that were never freed. */
#include "analyze/audit/internal.h"
#include "analyze/audit/region.h"
#include "base/units.h"

#define LIVE_MAX 250000

struct object {
	const struct mt_origin *origin;
	struct mt_mr_data mr; /* only its site, unless it is an MR */
	int64_t created_ns;
	uint64_t serial;
	uint32_t number;
	uint8_t kind;
};

struct leak {
	struct mt_stacks *stacks;
	const struct object *object;
};

static int watch_process(struct mt_audit *audit, const struct mt_record *record,
			 struct mt_error *err)
{
	struct mt_process_data process;

	mt_record_get(record, &process, sizeof(process));
	if (process.event == MT_DESTROY && process.ending == MT_SIGNALED &&
	    !mt_map_put(&audit->killed, record->origin->process, 0, audit))
		return mt_fail_memory(err);
	return 0;
}

int mt_watch_lifetime(struct mt_audit *audit, const struct mt_entry *entry, struct mt_error *err)
{
	const struct mt_record *record = entry->record;
	const uint64_t owner = (uint64_t)record->origin->index << 8 | record->kind;
	struct mt_audit_result *result = &audit->result;
	struct mt_mr_data mr = { 0 };
	struct object *object;

	if (record->kind == MT_PROCESS)
		return watch_process(audit, record, err);
	if (record->kind != MT_MR && record->kind != MT_QP && record->kind != MT_CQ)
		return 0;
	/* All three start with their site. */
	mt_record_get(record, &mr, sizeof(mr));
	if (mr.site.event == MT_DESTROY) {
		free(mt_map_remove(&audit->live, owner, record->number));
		return 0;
	}
	if (mr.site.event != MT_CREATE || mt_map_get(&audit->live, owner, record->number))
		return 0;
	result->regions += record->kind == MT_MR;
	result->qps += record->kind == MT_QP;
	result->cqs += record->kind == MT_CQ;
	if (audit->live.count == LIVE_MAX) {
		audit->untracked++;
		return 0;
	}
	object = malloc(sizeof(*object));
	if (!object || !mt_map_put(&audit->live, owner, record->number, object)) {
		free(object);
		return mt_fail_memory(err);
	}
	*object = (struct object){
		.origin = record->origin,
		.mr = mr,
		.created_ns = entry->at_ns,
		.serial = result->regions + result->qps + result->cqs,
		.number = record->number,
		.kind = record->kind,
	};
	return 0;
}

static void describe(const void *arg, struct mt_finding *finding)
{
	const struct leak *leak = arg;
	const struct object *object = leak->object;
	const bool is_mr = object->kind == MT_MR;
	struct mt_text *text = &finding->text;

	finding->origin = object->origin;
	finding->at_ns = object->created_ns;
	mt_stacks_name(leak->stacks, object->origin, &object->mr.site, &finding->created);
	if (is_mr) {
		finding->key = object->number;
		mt_append_region(text, &object->mr, object->number);
	} else {
		finding->qpn = object->kind == MT_QP ? object->number : MT_NO_NUMBER;
		mt_text_append(text, "%s 0x%x", object->kind == MT_QP ? "QP" : "CQ",
			       object->number);
	}
	mt_text_append(text, " was %s", is_mr ? "registered" : "created");
	mt_append_caller(text, &finding->created);
	mt_text_append(text, " and never %s.", is_mr ? "deregistered" : "destroyed");
}

static int by_serial(const void *a, const void *b)
{
	const struct leak *first = a, *second = b;

	return (first->object->serial > second->object->serial) -
	       (first->object->serial < second->object->serial);
}

int mt_check_leaks(struct mt_audit *audit, struct mt_error *err)
{
	struct leak *leaks = calloc(audit->live.count + 1, sizeof(*leaks));
	const struct object *object;
	size_t cursor = 0, count = 0;
	int ret = 0;

	if (!leaks)
		return mt_fail_memory(err);
	while ((object = mt_map_next(&audit->live, &cursor)))
		if (!mt_map_get(&audit->killed, object->origin->process, 0))
			leaks[count++] = (struct leak){ audit->stacks, object };
	if (count < audit->live.count)
		mt_text_list_add(
			&audit->result.limits,
			"A process that was killed could not free its objects, so those %zu are not listed.",
			audit->live.count - count);
	qsort(leaks, count, sizeof(*leaks), by_serial);
	for (size_t i = 0; i < count && !ret; i++) {
		const struct object *lost = leaks[i].object;
		const struct mt_case found = {
			.kind = MT_NEVER_FREED,
			.evidence = MT_IF_NO_GAPS,
			.likeness = mt_site_likeness(lost->origin, &lost->mr.site, 0) + lost->kind,
			.describe = describe,
			.arg = &leaks[i],
		};

		ret = mt_findings_add(&audit->findings, &found, err);
	}
	free(leaks);
	return ret;
}
