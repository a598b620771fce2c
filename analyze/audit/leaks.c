/* MRs, QPs and CQs that were never freed. */
#include "analyze/audit/internal.h"
#include "analyze/audit/region.h"
#include "base/units.h"

struct leak {
	struct mt_stacks *stacks;
	const struct mt_live_object *object;
};

static void describe(const void *arg, struct mt_finding *finding)
{
	const struct leak *leak = arg;
	const struct mt_live_object *object = leak->object;
	const bool is_mr = object->kind == MT_MR;
	struct mt_text *text = &finding->text;

	finding->origin = object->origin;
	finding->at_ns = object->created_ns;
	mt_stacks_name(leak->stacks, object->origin, object->site, &finding->created);
	if (is_mr) {
		finding->key = object->number;
		mt_append_region(text, object->mr, object->number);
	} else {
		finding->qpn = object->kind == MT_QP ? object->number : MT_NO_NUMBER;
		mt_text_append(text, "%s 0x%x", object->kind == MT_QP ? "QP" : "CQ",
			       object->number);
	}
	mt_text_append(text, " was %s", is_mr ? "registered" : "created");
	mt_append_caller(text, &finding->created);
	mt_text_append(text, " and never %s.", is_mr ? "deregistered" : "destroyed");
}

static int report_leak(struct mt_audit *audit, const struct mt_live_object *object,
		       struct mt_error *err)
{
	const struct leak leak = { audit->stacks, object };
	const struct mt_case found = {
		.kind = MT_NEVER_FREED,
		.evidence = MT_IF_NO_GAPS,
		.likeness = mt_site_likeness(object->origin, object->site, 0) + object->kind,
		.describe = describe,
		.arg = &leak,
	};

	return mt_findings_add(&audit->findings, &found, err);
}

int mt_check_leaks(struct mt_audit *audit, struct mt_error *err)
{
	const struct mt_filter *filter = audit->analysis.filter;
	struct mt_live_object *objects = NULL;
	size_t count = 0, of_killed = 0;
	int ret = mt_join_live_objects(audit->analysis.join, &objects, &count, err);

	for (size_t i = 0; i < count && !ret; i++) {
		if (objects[i].kind == MT_SRQ ||
		    (filter && !mt_filter_origin(filter, objects[i].origin)))
			continue;
		if (objects[i].process->ending == MT_SIGNALED)
			of_killed++;
		else
			ret = report_leak(audit, &objects[i], err);
	}
	if (of_killed)
		mt_text_list_add(
			&audit->result.limits,
			"A process that was killed could not free its objects, so those %zu are not listed.",
			of_killed);
	free(objects);
	return ret;
}
