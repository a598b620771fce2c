/* The plan, in words and in JSON. */
#include <stdarg.h>
#include <stdio.h>

#include "base/escape.h"
#include "base/units.h"
#include "output/replay/print.h"

#define NOTES_MAX 32
#define QPS_SHOWN 64
#define LONG_RUN_NS 10e9

/* What was inferred or assumed. */
struct notes {
	char texts[NOTES_MAX][200];
	size_t count;
};

static MT_PRINTF(3, 4) void note_if(struct notes *notes, bool condition, const char *format, ...)
{
	va_list args;

	if (!condition)
		return;
	va_start(args, format);
	vsnprintf(notes->texts[notes->count++], sizeof(notes->texts[0]), format, args);
	va_end(args);
}

#define COUNTED(count) mt_show_count(count).text, mt_plural(count)

static void note_times(struct notes *notes, const struct mt_plan *plan)
{
	const bool timeless = plan->untimed == plan->planned.requests;
	const bool paced = plan->layout.params.mode != MT_ASAP && !timeless;
	const double run_ns =
		(double)plan->last_event_ns * plan->layout.params.loops / plan->layout.params.speed;

	note_if(notes, paced && run_ns > LONG_RUN_NS,
		"the run takes about %s; --max-gap shortens its idle stretches, and --speed all of it",
		mt_show_ns(run_ns).text);
	note_if(notes, timeless,
		"the input has no times, so requests are posted as fast as possible");
	note_if(notes, paced && plan->from_completions,
		"%s request%s had no post time: estimated from the completions around each",
		COUNTED(plan->from_completions));
	note_if(notes, paced && plan->untimed,
		"%s request%s had no time at all: posted without a pause", COUNTED(plan->untimed));
	note_if(notes, !timeless && plan->from_completions && plan->assumed_rate,
		"the NIC's clock rate is unknown, so 1 GHz is assumed; --clock-khz gives it");
	note_if(notes, plan->gaps_cut, "--max-gap shortened %s gap%s, by %s in all",
		COUNTED(plan->gaps_cut), mt_show_ns((double)plan->cut_ns).text);
	note_if(notes, plan->runs > 1, "the %u runs of the log are replayed one after another",
		plan->runs);
}

static void note_sharing(struct notes *notes, const struct mt_plan *plan)
{
	note_if(notes, plan->ranks_on_a_port > 1,
		"%u ranks or processes of the trace share one port, and so its rate; %s",
		plan->ranks_on_a_port,
		plan->hosting == MT_PER_RANK ? "start as many as the job had" :
					       "--per-rank gives each its own");
	note_if(notes, plan->processes_on_a_port > 1,
		"up to %u ranks of the replay share one port, and so its rate; a launcher can give each a host or a NIC",
		plan->processes_on_a_port);
	note_if(notes, plan->nics_on_a_port > 1,
		"the traffic of %u NICs goes through one port; -d takes several devices, and --nic chooses one",
		plan->nics_on_a_port);
	note_if(notes, plan->stand_ins_share_a_port,
		"stand-ins for absent peers use the ports of the ranks that they face; one more process would play them");
}

static void note_waits(struct notes *notes, const struct mt_plan *plan)
{
	if (plan->layout.params.mode != MT_DEPENDENT || !plan->last_event_ns)
		return;
	note_if(notes, true,
		"the program's own time stays fixed: %s, or %.0f%% of the run, in the thread that has the most",
		mt_show_ns((double)plan->own_ns).text,
		MT_MIN(100 * (double)plan->own_ns / (double)plan->last_event_ns, 100));
	note_if(notes, plan->awaited_writes,
		"posts wait for %s write%s of their peers; these go to a place in host memory that the replay polls",
		COUNTED(plan->awaited_writes));
	note_if(notes, plan->circular_waits,
		"%s wait%s could never end, as the hosts' clocks or a gap mislead: that time counts as the program's own",
		COUNTED(plan->circular_waits));
	note_if(notes, plan->early_inputs,
		"a link was slow, so %s time%s a peer's message or write is taken to have come before it was needed",
		COUNTED(plan->early_inputs));
}

static void gather_notes(struct notes *notes, const struct mt_plan *plan)
{
	notes->count = 0;
	note_if(notes, plan->from_receives,
		"%s send%s inferred from receive completions, each as one signaled request",
		COUNTED(plan->from_receives));
	note_if(notes, plan->inferred_pairs,
		"%s connection%s inferred: one QP's sends match another's receives in opcode and length",
		COUNTED(plan->inferred_pairs));
	note_if(notes, plan->guessed_types,
		"the input does not give the transport of %s QP%s: it is guessed",
		COUNTED(plan->guessed_types));
	note_times(notes, plan);
	note_waits(notes, plan);
	note_sharing(notes, plan);
	note_if(notes, plan->shared_queues,
		"several threads posted to %s QP%s: one thread replays each, to keep its order",
		COUNTED(plan->shared_queues));
	note_if(notes, plan->folded,
		"the buffers span more than --memory, so offsets wrap; each keeps its place within a page");
	note_if(notes, plan->fewer_receive_buffers,
		"receives rotate through fewer buffers than recorded, to fit --memory");
	note_if(notes, plan->ordering_assumed,
		"the input does not say how memory was registered, so relaxed ordering is on; see --relaxed-ordering");
	note_if(notes, plan->layout.params.verify,
		"--verify gives each message a place of its own, and delays posts while it checks");
	note_if(notes, plan->notes.losses || plan->notes.compressed_cqes,
		"entries are missing from the input, and what they posted is not replayed");
	note_if(notes, plan->notes.simulated,
		"the trace is from the software device: its recorded times are not a NIC's");
}

static uint64_t count_own_ends(const struct mt_layout *layout)
{
	uint64_t count = 0;

	for (size_t i = 0; i < layout->ends.count; i++)
		count += !layout->ends.items[i].stand_in;
	return count;
}

static uint64_t count_srqs(const struct mt_layout *layout)
{
	uint64_t count = 0;

	for (size_t i = 0; i < layout->rqs.count; i++)
		count += layout->rqs.items[i].shared;
	return count;
}

static void print_qps(struct mt_out *out, const struct mt_plan *plan)
{
	const struct mt_layout *layout = &plan->layout;
	uint64_t shown = 0;

	mt_out_printf(out, "\n  %-9s %-4s %12s %12s %6s  %s\n", "QP", "type", "sends", "receives",
		      "depth", "other end");
	for (size_t i = 0; i < layout->ends.count; i++) {
		const struct mt_replay_qp *end = &layout->ends.items[i];
		const struct mt_replay_qp_source *source = &plan->sources.items[i];
		const struct mt_origin_label label = source->origin ?
							     mt_origin_label(source->origin) :
							     (struct mt_origin_label){ "" };

		if (end->stand_in || shown++ >= QPS_SHOWN)
			continue;
		mt_out_printf(out, "  0x%-7x %-4s %12s %12s %6u  ", source->qpn,
			      mt_qp_type_name(end->type), mt_show_count(end->sends).text,
			      mt_show_count(end->receives).text, end->depth);
		if (end->peer == MT_NONE)
			mt_out_str(out, "any");
		else if (layout->ends.items[end->peer].stand_in)
			mt_out_str(out, "a stand-in");
		else
			mt_out_printf(out, "0x%x%s", plan->sources.items[end->peer].qpn,
				      source->peer_inferred ? ", inferred" : "");
		mt_out_str(out, label.text[0] ? "  (this end: " : "");
		mt_out_text(out, label.text);
		mt_out_str(out, label.text[0] ? ")\n" : "\n");
	}
	if (shown > QPS_SHOWN)
		mt_out_printf(out, "  and %s more; --json lists them\n",
			      mt_show_count(shown - QPS_SHOWN).text);
}

static void print_summary(struct mt_out *out, const struct mt_plan *plan)
{
	const struct mt_layout *layout = &plan->layout;
	const uint64_t own = count_own_ends(layout), srqs = count_srqs(layout);

	mt_out_printf(out, "Plan: %s request%s, %s", COUNTED(plan->planned.requests),
		      mt_show_bytes((double)plan->planned.bytes).text);
	if (plan->last_event_ns)
		mt_out_printf(out, ", over %s", mt_show_ns((double)plan->last_event_ns).text);
	mt_out_printf(out, "; %s", mt_mode_names[layout->params.mode]);
	if (layout->params.speed != 1 && layout->params.mode != MT_ASAP)
		mt_out_printf(out, " at speed %g", layout->params.speed);
	if (layout->params.loops > 1)
		mt_out_printf(out, ", %s times", mt_show_count(layout->params.loops).text);
	mt_out_printf(out, "\n  %s QP%s of the trace, %s stand-in%s, %s CQ%s, ", COUNTED(own),
		      COUNTED(layout->ends.count - own), COUNTED(layout->params.cqs));
	if (srqs)
		mt_out_printf(out, "%s SRQ%s, ", COUNTED(srqs));
	mt_out_printf(out, "%s thread%s, %s of buffers", COUNTED(plan->threads),
		      mt_show_bytes((double)plan->buffer_bytes).text);
	if (plan->hosting == MT_PER_RANK)
		mt_out_printf(out, " at most for a rank; %s rank%s", COUNTED(plan->ranks.count));
	mt_out_char(out, '\n');
}

void mt_replay_print_plan(struct mt_out *out, const struct mt_plan *plan, bool with_qps)
{
	struct notes notes;

	print_summary(out, plan);
	for (enum mt_op op = 0; op < MT_OP_RECV; op++) {
		if (plan->by_op[op].requests)
			mt_out_printf(out, "  %-15s %13s %12s\n", mt_op_name(op),
				      mt_show_count(plan->by_op[op].requests).text,
				      mt_show_bytes((double)plan->by_op[op].bytes).text);
	}
	for (enum mt_change change = MT_SKIP_FAILED; change < MT_CHANGE_COUNT; change++) {
		if (plan->changes[change])
			mt_out_printf(out, "  %s %s request%s: %s\n",
				      mt_change_skips(change) ? "skipped" : "substituted",
				      COUNTED(plan->changes[change]), mt_change_words[change].text);
	}
	gather_notes(&notes, plan);
	for (size_t i = 0; i < notes.count; i++)
		mt_out_printf(out, "  note: %s\n", notes.texts[i]);
	if (with_qps)
		print_qps(out, plan);
}

static void changes_json(struct mt_json *json, const struct mt_plan *plan, const char *key,
			 bool skips)
{
	mt_json_object(json, key);
	for (enum mt_change change = MT_SKIP_FAILED; change < MT_CHANGE_COUNT; change++) {
		if (plan->changes[change] && mt_change_skips(change) == skips)
			mt_json_u64(json, mt_change_words[change].name, plan->changes[change]);
	}
	mt_json_end(json);
}

static void qps_json(struct mt_json *json, const struct mt_plan *plan)
{
	mt_json_array(json, "qps");
	for (size_t i = 0; i < plan->layout.ends.count; i++) {
		const struct mt_replay_qp *end = &plan->layout.ends.items[i];
		const struct mt_replay_qp_source *source = &plan->sources.items[i];

		if (end->stand_in)
			continue;
		mt_json_object(json, NULL);
		mt_json_hex(json, "qpn", source->qpn);
		mt_json_string(json, "origin", mt_origin_label(source->origin).text);
		mt_json_string(json, "type", mt_qp_type_name(end->type));
		mt_json_u64(json, "sends", end->sends);
		mt_json_u64(json, "receives", end->receives);
		mt_json_u64(json, "depth", end->depth);
		if (end->peer == MT_NONE || plan->layout.ends.items[end->peer].stand_in)
			mt_json_null(json, "peer_qpn");
		else
			mt_json_hex(json, "peer_qpn", plan->sources.items[end->peer].qpn);
		mt_json_bool(json, "peer_inferred", source->peer_inferred);
		mt_json_end(json);
	}
	mt_json_end(json);
}

static void amount_json(struct mt_json *json, const struct mt_amount *amount)
{
	mt_json_u64(json, "requests", amount->requests);
	mt_json_u64(json, "bytes", amount->bytes);
}

void mt_replay_plan_json(struct mt_json *json, const struct mt_plan *plan)
{
	struct notes notes;

	mt_json_object(json, "trace");
	amount_json(json, &plan->recorded);
	mt_json_bool(json, "simulated", plan->notes.simulated);
	mt_json_end(json);
	mt_json_object(json, "plan");
	amount_json(json, &plan->planned);
	mt_json_object(json, "opcodes");
	for (enum mt_op op = 0; op < MT_OP_RECV; op++) {
		if (!plan->by_op[op].requests)
			continue;
		mt_json_object(json, mt_op_name(op));
		amount_json(json, &plan->by_op[op]);
		mt_json_end(json);
	}
	mt_json_end(json);
	changes_json(json, plan, "skipped", true);
	changes_json(json, plan, "substituted", false);
	mt_json_u64(json, "sends_from_receives", plan->from_receives);
	mt_json_u64(json, "inferred_connections", plan->inferred_pairs);
	mt_json_u64(json, "stand_in_qps", plan->layout.ends.count - count_own_ends(&plan->layout));
	mt_json_u64(json, "cqs", plan->layout.params.cqs);
	mt_json_u64(json, "srqs", count_srqs(&plan->layout));
	mt_json_u64(json, "threads", plan->threads);
	mt_json_u64(json, "memory_bytes", plan->buffer_bytes);
	mt_json_u64(json, "processes", plan->ranks.count);
	mt_json_u64(json, "ranks_on_a_port",
		    MT_MAX(plan->ranks_on_a_port, plan->processes_on_a_port));
	mt_json_u64(json, "nics_on_a_port", plan->nics_on_a_port);
	mt_json_u64(json, "awaited_writes", plan->awaited_writes);
	mt_json_u64(json, "circular_waits", plan->circular_waits);
	mt_json_u64(json, "early_inputs", plan->early_inputs);
	if (plan->layout.params.mode == MT_DEPENDENT)
		mt_json_u64(json, "own_ns", plan->own_ns);
	qps_json(json, plan);
	gather_notes(&notes, plan);
	mt_json_array(json, "notes");
	for (size_t i = 0; i < notes.count; i++)
		mt_json_string(json, NULL, notes.texts[i]);
	mt_json_end(json);
	mt_json_end(json);
}
