/* The grade, in words and in JSON. */
#include "base/escape.h"
#include "base/units.h"
#include "output/replay/print.h"

#define BEHIND_NS 100000
#define NOT_A_NIC "its timings are not a NIC's"

static const char *const finish_names[] = {
	[MT_FINISHED] = "finished",
	[MT_INTERRUPTED] = "interrupted",
	[MT_FAULTED] = "faulted",
	[MT_BROKEN] = "failed",
};

static const struct {
	const char *name;
	double percent;
} percentiles[] = {
	{ "p50", 50 }, { "p90", 90 }, { "p99", 99 }, { "p99.9", 99.9 }, { "max", 100 }
};

#define SHORTFALL(which) \
	(offsetof(struct mt_replay_counters, shortfalls) + (which) * sizeof(uint64_t))

/* What the device made the replay change, beyond the plan. */
static const struct {
	size_t offset;
	const char *name, *text;
} extras[] = {
	{ offsetof(struct mt_replay_counters, signals_added), "signals_added",
	  "unsignaled in the trace, but signaled to end a tail or free a queue" },
	{ offsetof(struct mt_replay_counters, drains_added), "drains_added",
	  "empty writes added, to finish the work before a check" },
	{ offsetof(struct mt_replay_counters, inlines_dropped), "inlines_dropped",
	  "not inline, as the device takes less inline data" },
	{ offsetof(struct mt_replay_counters, batches_split), "batches_split",
	  "more doorbells, as a batch did not fit a queue" },
	{ offsetof(struct mt_replay_counters, waits_given_up), "waits_given_up",
	  "waits for a peer were given up, as what they waited for did not come" },
	{ SHORTFALL(MT_LOWER_DEPTH), "depths_lowered",
	  "QPs have a shorter send queue than recorded, as the device or a replay allows no more" },
	{ SHORTFALL(MT_LOWER_MTU), "mtus_lowered",
	  "QPs have a smaller MTU than recorded, to fit the ports or the other end" },
	{ SHORTFALL(MT_NO_PKEY), "pkeys_missing",
	  "QPs use P_Key index 0, as the port is not in the recorded partition; see --pkey-index" },
	{ SHORTFALL(MT_NO_ECE), "ece_changed",
	  "QPs have other ECE options, as the devices do not offer those" },
	{ SHORTFALL(MT_NO_OUT_OF_ORDER), "out_of_order_dropped",
	  "QPs place data in order, as the device or libmlx5 offers nothing else" },
	{ SHORTFALL(MT_NO_LARGE_CQES), "large_cqes_dropped",
	  "CQs lack CQEs of 128 bytes, which the device does not offer" },
};

static uint64_t extra_count(const struct mt_replay_counters *counters, size_t nth)
{
	return mt_le64((const uint8_t *)counters + extras[nth].offset);
}

static bool has_times(const struct mt_replay_report *report)
{
	return report->plan && report->plan->untimed < report->plan->planned.requests;
}

/* A recorded time of the last loop, as the replay should have it. */
static double scaled_ns(const struct mt_layout *layout, uint64_t recorded_ns)
{
	const struct mt_replay_params *params = &layout->params;
	const double speed = params->mode == MT_ASAP ? 1 : params->speed;

	return ((double)params->loop_ns * (params->loops - 1) + (double)recorded_ns) / speed;
}

static void print_cluster(struct mt_out *out, const struct mt_cluster *cluster)
{
	if (cluster->hosts_on_a_port > 1)
		mt_out_printf(out,
			      "  Up to %u ranks share one port, so they also share its rate.\n",
			      cluster->hosts_on_a_port);
	if (cluster->napping_hosts)
		mt_out_printf(
			out,
			"  %u ranks outnumber their cores, so they nap instead of spinning: posts can be tens of microseconds late.\n",
			cluster->napping_hosts);
}

static void print_numa(struct mt_out *out, const struct mt_replay_report *report)
{
	const struct mt_replay_memory *memory = &report->memory[0];

	if (report->device->numa_node == MT_NUMA_OFF)
		return;
	if (!report->threads_on_node)
		mt_out_str(
			out,
			"  The threads are not on that NUMA node: this process may use none of its CPUs.\n");
	if (memory->here && !memory->gpu && !memory->on_node)
		mt_out_str(
			out,
			"  The buffers are not bound to that NUMA node: the kernel refused mbind().\n");
}

void mt_replay_print_setup(struct mt_out *out, const struct mt_replay_report *report)
{
	const struct mt_cluster *cluster = report->cluster;

	mt_out_str(out, report->plan ? "\nReplay on " : "Replay for a peer on ");
	for (const struct mt_device *device = report->device;
	     device < report->device + report->device_count; device++) {
		mt_out_text(out, device->name);
		mt_out_printf(out, " port %u, ", device->port);
		if (device->address.global)
			mt_out_printf(out, "GID %u, ", device->gid_index);
		if (device->numa_node != MT_NUMA_OFF)
			mt_out_printf(out, "NUMA node %d, ", device->numa_node);
	}
	if (cluster)
		mt_out_printf(out, "%u rank%s on %u port%s of %u machine%s", cluster->hosts,
			      mt_plural(cluster->hosts), cluster->ports, mt_plural(cluster->ports),
			      cluster->machines, mt_plural(cluster->machines));
	else
		mt_out_str(out, !report->peer ? "looped back" :
				report->plan  ? "connected to " :
						"listening on ");
	mt_out_text(out, report->peer ? report->peer : "");
	mt_out_char(out, '\n');
	if (cluster)
		print_cluster(out, cluster);
	print_numa(out, report);
	if (report->device->simulated)
		mt_out_str(out, "  This is the software device: " NOT_A_NIC ".\n");
	for (uint32_t side = 0; side < MT_ROLES; side++) {
		const struct mt_replay_memory *memory = &report->memory[side];

		if (!memory->gpu)
			continue;
		mt_out_printf(out, "  %-10s in GPU %u (", side ? "responder" : "buffers",
			      memory->gpu->number);
		mt_out_text(out, memory->gpu->info.name);
		mt_out_printf(out, "), registered by %s",
			      mt_registration_words[memory->registration]);
		if (memory->host_areas)
			mt_out_printf(out, "; %u MR%s in host memory, as recorded",
				      memory->host_areas, mt_plural(memory->host_areas));
		mt_out_char(out, '\n');
	}
}

static void print_percentiles(struct mt_out *out, const char *name, const struct mt_hist *hist,
			      const char *suffix)
{
	if (!hist->count)
		return;
	mt_out_printf(out, "  %-10s", name);
	for (size_t i = 0; i < MT_COUNT(percentiles); i++)
		mt_out_printf(
			out, "%s %s %s", i ? "," : "", percentiles[i].name,
			mt_show_ns((double)mt_hist_percentile(hist, percentiles[i].percent)).text);
	mt_out_printf(out, "%s\n", suffix);
}

static void print_time(struct mt_out *out, const struct mt_replay_report *report, const char *name,
		       uint64_t took_ns, uint64_t recorded_ns)
{
	const double planned_ns = scaled_ns(report->layout, recorded_ns);

	mt_out_printf(out, "  %-10s %s", name, mt_show_ns((double)took_ns).text);
	if (has_times(report) && planned_ns > 0 && report->grade->finish == MT_FINISHED)
		mt_out_printf(out, ", against %s from the trace (%+.2f%%)",
			      mt_show_ns(planned_ns).text,
			      ((double)took_ns / planned_ns - 1) * 100);
	mt_out_char(out, '\n');
}

static void print_amounts(struct mt_out *out, const struct mt_replay_report *report)
{
	const struct mt_replay_counters *counters = &report->grade->counters;
	const uint32_t loops = report->layout->params.loops;
	const struct mt_plan *plan = report->plan;

	mt_out_printf(out, "  requests   %s of %s in the %s",
		      mt_show_count(counters->requests).text,
		      mt_show_count(plan ? plan->recorded.requests * loops :
					   report->layout->params.requests * loops)
			      .text,
		      !plan	? "peer's plan" :
		      loops > 1 ? "looped trace" :
				  "trace");
	if (counters->completed != counters->requests)
		mt_out_printf(out, "; %s known to be complete",
			      mt_show_count(counters->completed).text);
	mt_out_printf(out, "\n  bytes      %s", mt_show_count(counters->bytes).text);
	if (plan)
		mt_out_printf(out, " of %s", mt_show_count(plan->recorded.bytes * loops).text);
	mt_out_char(out, '\n');
}

static bool fell_behind(const struct mt_replay_report *report)
{
	const double late_ns = (double)mt_hist_percentile(&report->grade->lateness_ns, 50);

	return report->layout->params.mode == MT_TIMED && late_ns > BEHIND_NS;
}

void mt_replay_print_grade(struct mt_out *out, const struct mt_replay_report *report)
{
	const struct mt_grade *grade = report->grade;
	const struct mt_replay_counters *counters = &grade->counters;
	const struct mt_plan *plan = report->plan;

	if (grade->finish != MT_FINISHED)
		mt_out_printf(out, "  The replay %s%s; this is the grade so far.\n",
			      grade->finish == MT_INTERRUPTED ? "was " : "",
			      finish_names[grade->finish]);
	print_amounts(out, report);
	print_time(out, report, "last post", counters->last_post_ns, plan ? plan->last_post_ns : 0);
	print_time(out, report, "duration", counters->duration_ns, plan ? plan->last_event_ns : 0);
	if (counters->duration_ns)
		mt_out_printf(out,
			      "  rate       %.4g Gb/s, %s requests a second, from %s thread%s\n",
			      (double)counters->bytes * 8 / (double)counters->duration_ns,
			      mt_show_count((uint64_t)MT_MIN((double)counters->requests * 1e9 /
								     (double)counters->duration_ns,
							     1e18))
				      .text,
			      mt_show_count(counters->threads).text, mt_plural(counters->threads));
	print_percentiles(out, "lateness", &grade->lateness_ns, "");
	print_percentiles(out, "latency", &grade->latency_ns, " (post to poll)");
	for (size_t i = 0; i < MT_COUNT(extras); i++) {
		if (extra_count(counters, i))
			mt_out_printf(out, "  changed    %s %s\n",
				      mt_show_count(extra_count(counters, i)).text, extras[i].text);
	}
	if (report->layout->params.verify && grade->finish == MT_FINISHED)
		mt_out_printf(out, "  verified   all data arrived intact: %s bytes compared\n",
			      mt_show_count(counters->verified_bytes).text);
	if (fell_behind(report))
		mt_out_str(
			out,
			"  Most posts were late: this device or CPU did not keep up. Lower --speed, or use --mode dependent.\n");
}

static void percentiles_json(struct mt_json *json, const char *key, const struct mt_hist *hist)
{
	if (!hist->count) {
		mt_json_null(json, key);
		return;
	}
	mt_json_object(json, key);
	mt_json_u64(json, "count", hist->count);
	for (size_t i = 0; i < MT_COUNT(percentiles); i++)
		mt_json_u64(json, percentiles[i].name,
			    mt_hist_percentile(hist, percentiles[i].percent));
	mt_json_end(json);
}

static void memory_json(struct mt_json *json, const char *key,
			const struct mt_replay_memory *memory)
{
	if (!memory->here)
		return;
	mt_json_object(json, key);
	mt_json_string(json, "kind", memory->gpu ? "cuda" : "host");
	if (memory->gpu) {
		mt_json_u64(json, "gpu", memory->gpu->number);
		mt_json_string(json, "name", memory->gpu->info.name);
		mt_json_string(json, "registration", mt_registration_names[memory->registration]);
		mt_json_u64(json, "mrs_on_host", memory->host_areas);
	}
	mt_json_end(json);
}

static void planned_time_json(struct mt_json *json, const char *key,
			      const struct mt_replay_report *report, uint64_t recorded_ns)
{
	if (has_times(report))
		mt_json_u64(json, key,
			    (uint64_t)MT_MIN(scaled_ns(report->layout, recorded_ns), 1e18));
	else
		mt_json_null(json, key);
}

static void grade_json(struct mt_json *json, const struct mt_replay_report *report)
{
	const struct mt_grade *grade = report->grade;
	const struct mt_replay_counters *counters = &grade->counters;

	mt_json_string(json, "outcome", finish_names[grade->finish]);
	mt_json_string(json, "error", grade->finish == MT_FINISHED ? NULL : grade->why.text);
	memory_json(json, "memory", &report->memory[0]);
	memory_json(json, "responder_memory", &report->memory[1]);
	mt_json_u64(json, "requests", counters->requests);
	mt_json_u64(json, "bytes", counters->bytes);
	mt_json_u64(json, "completed", counters->completed);
	mt_json_u64(json, "received", counters->received);
	mt_json_u64(json, "threads", counters->threads);
	mt_json_u64(json, "last_post_ns", counters->last_post_ns);
	mt_json_u64(json, "duration_ns", counters->duration_ns);
	percentiles_json(json, "lateness_ns", &grade->lateness_ns);
	percentiles_json(json, "post_to_poll_ns", &grade->latency_ns);
	for (size_t i = 0; i < MT_COUNT(extras); i++)
		mt_json_u64(json, extras[i].name, extra_count(counters, i));
	if (report->layout->params.verify) {
		mt_json_bool(json, "verified", grade->finish == MT_FINISHED);
		mt_json_u64(json, "verified_bytes", counters->verified_bytes);
	}
}

void mt_replay_print_json(struct mt_out *out, const struct mt_replay_report *report)
{
	const struct mt_replay_params *params = &report->layout->params;
	const bool simulated = report->device && report->device->simulated;
	struct mt_json json;

	mt_json_document(&json, out, "replay");
	mt_json_string(&json, "mode", mt_mode_names[params->mode]);
	mt_json_double(&json, "speed", params->speed);
	mt_json_u64(&json, "loops", params->loops);
	mt_json_bool(&json, "dry_run", !report->grade);
	mt_json_string(&json, "device", report->device ? report->device->name : NULL);
	if (report->device && report->device->numa_node != MT_NUMA_OFF) {
		mt_json_u64(&json, "numa_node", (uint64_t)report->device->numa_node);
		mt_json_bool(&json, "threads_on_numa_node", report->threads_on_node);
	}
	mt_json_bool(&json, "simulated", simulated);
	if (simulated)
		mt_json_string(&json, "caution", "this is the software device: " NOT_A_NIC);
	mt_json_string(&json, "peer", report->peer);
	if (report->cluster) {
		mt_json_u64(&json, "machines", report->cluster->machines);
		mt_json_u64(&json, "ports", report->cluster->ports);
		mt_json_u64(&json, "napping_ranks", report->cluster->napping_hosts);
	}
	if (report->grade)
		grade_json(&json, report);
	if (report->plan) {
		planned_time_json(&json, "planned_last_post_ns", report,
				  report->plan->last_post_ns);
		planned_time_json(&json, "planned_duration_ns", report,
				  report->plan->last_event_ns);
		mt_replay_plan_json(&json, report->plan);
	}
	mt_json_end(&json);
}
