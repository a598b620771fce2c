#include "replay/plan/plan.h"

#include "base/units.h"
#include "replay/plan/arrange.h"
#include "replay/plan/compile.h"
#include "replay/plan/cycles.h"
#include "replay/plan/memory.h"
#include "replay/plan/pair.h"

static int fail_empty(const struct mt_plan *plan, const struct mt_plan_options *options,
		      struct mt_error *err)
{
	if (plan->recorded.requests) {
		const char *separator = ":";

		mt_error_set(err, "nothing to replay: every request would be skipped");
		for (int change = MT_SKIP_FAILED; change < MT_FIRST_SUBSTITUTION; change++) {
			if (!plan->changes[change])
				continue;
			mt_error_set(err, "%s%s %s %s", err->text, separator,
				     mt_show_count(plan->changes[change]).text,
				     mt_change_words[change].text);
			separator = ";";
		}
		return -ENODATA;
	}
	if (options->join.filter && !mt_filter_is_empty(options->join.filter))
		return mt_fail(err, ENODATA, "nothing to replay: the filters select no request");
	return mt_fail(err, ENODATA,
		       "nothing to replay: the input holds no send and no completed receive%s",
		       plan->notes.objects && !plan->notes.losses ?
			       "; of writes and reads, only the requester's trace has any" :
			       "");
}

/* A loop's last post is followed by an average gap, so that a loop keeps the recorded rate. */
static uint64_t loop_ns(const struct mt_plan *plan)
{
	const uint64_t gaps = plan->planned.requests - 1;

	return MT_MAX(plan->last_event_ns,
		      plan->last_post_ns + (gaps ? plan->last_post_ns / gaps : 0));
}

static int lay_out(struct mt_scan *scan, struct mt_error *err)
{
	const struct mt_plan_options *options = scan->options;
	struct mt_plan *plan = scan->plan;
	int ret;

	plan->layout.params = (struct mt_replay_params){ .speed = options->speed,
							 .mode = options->mode,
							 .loops = options->loops,
							 .verify = options->verify,
							 .batch = MT_MAX(scan->longest_batch, 1) };
	mt_pair(scan);
	ret = mt_arrange(scan, err);
	if (ret)
		return ret;
	if (!plan->layout.ends.count)
		return fail_empty(plan, options, err);
	ret = mt_lay_out_memory(scan, err);
	mt_layout_override(&plan->layout, &options->overrides);
	return ret;
}

int mt_plan_make(const struct mt_source_factory *input, const struct mt_plan_options *options,
		 struct mt_plan *plan, struct mt_error *err)
{
	struct mt_scan scan = { .options = options, .plan = plan };
	int ret;

	*plan = (struct mt_plan){ .hosting = options->hosting };
	ret = mt_scan_run(&scan, input, err);
	if (!ret)
		ret = lay_out(&scan, err);
	mt_pass_free(scan.pass);
	scan.pass = NULL;
	if (!ret)
		ret = mt_scripts_new(&plan->scripts, plan->layout.lanes.count, err);
	if (!ret)
		ret = mt_compile(&scan, input, err);
	if (!ret && plan->unsure_waits)
		ret = mt_break_cycles(&scan, err);
	mt_scan_free(&scan);
	if (ret)
		return ret;
	plan->layout.params.requests = plan->planned.requests;
	plan->layout.params.loop_ns = loop_ns(plan);
	if (plan->untimed == plan->planned.requests && options->mode == MT_TIMED)
		plan->layout.params.mode = MT_ASAP;
	/* Otherwise each host checks its share. */
	return options->hosting == MT_LOOPED_BACK ? mt_layout_check(&plan->layout, err) : 0;
}

void mt_plan_free(struct mt_plan *plan)
{
	mt_scripts_free(&plan->scripts);
	mt_layout_free(&plan->layout);
	free(plan->sources.items);
	free(plan->ranks.items);
	*plan = (struct mt_plan){ 0 };
}
