#include "base/escape.h"
#include "base/json.h"
#include "base/units.h"
#include "cli/analyses.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "trace/reader.h"

#define PLACES_SHOWN 10

struct check {
	uint64_t entries, objects;
	uint64_t places; /* where the file is damaged */
	uint64_t recorded_losses; /* that it was written with: they are no fault of the file */
	bool simulated, growing;
	bool is_summary; /* its entries and objects are those that it stands for */
};

static void print_note(void *arg, const char *text)
{
	cli_warn("%s: %s", mt_stream_name(arg), text);
}

static void show_progress(void *stream)
{
	cli_progress(&(struct mt_read_progress){ mt_stream_bytes_taken(stream), 0, false });
}

static void count_record(struct check *check, const char *name, const struct mt_record *record)
{
	struct mt_loss_data loss;

	check->simulated |= record->origin->flags & MT_SIMULATED;
	if (record->kind != MT_LOSS) {
		*(mt_kind_is_entry(record->kind) ? &check->entries : &check->objects) += 1;
		return;
	}
	mt_record_get(record, &loss, sizeof(loss));
	if (record->flags & MT_STILL_WRITTEN)
		check->growing = true;
	else if (!(record->flags & MT_FOUND_NOW))
		check->recorded_losses +=
			loss.cause != MT_LOSS_WINDOW && loss.cause != MT_LOSS_FALLBACK;
	else if (check->places++ < PLACES_SHOWN)
		cli_warn("%s: %s", name, loss.text);
}

static int check_stream(struct check *check, struct mt_stream *stream, struct mt_error *err)
{
	struct mt_origins origins = { 0 };
	const struct mt_source_context context = {
		.origins = &origins,
		.note = print_note,
		.note_arg = stream,
	};
	const char *name = mt_stream_name(stream);
	const struct mt_record *record;
	struct mt_source *source;
	const uint8_t *head;
	const ssize_t size = mt_stream_peek(stream, MT_TRACE_SNIFF_BYTES, &head, err);
	int ret;

	if (size < 0)
		return (int)size;
	if (!size && mt_stream_damage(stream))
		return mt_fail(err, EBADMSG, "%s: %s", name, mt_stream_damage(stream));
	if (!size && !mt_stream_is_growing(stream))
		return mt_fail(err, ENODATA, "%s is empty", name);
	if (size && !mt_trace_sniff(head, (size_t)size))
		return mt_fail(
			err, EBADMSG,
			"%s is not a trace; 'mlx5trace import' makes one of a log or a packet capture",
			name);
	ret = mt_trace_open(stream, &context, &source, err);
	if (ret)
		return ret;
	while ((ret = source->next(source, &record, err)) == 1)
		count_record(check, name, record);
	if (mt_trace_damaged_indexes(source))
		cli_warn(
			"%s: its index is damaged, which loses no record; 'mlx5trace edit' writes a new one",
			name);
	check->places += mt_trace_damaged_indexes(source);
	source->close(source);
	mt_origins_free(&origins);
	return ret;
}

static void print_text(struct mt_out *out, const char *path, const struct check *check)
{
	mt_out_text(out, path);
	if (check->places)
		mt_out_printf(out, ": DAMAGED in %s place%s; readable:",
			      mt_show_count(check->places).text, mt_plural(check->places));
	else
		mt_out_str(out, ": ok,");
	if (check->is_summary)
		mt_out_str(out, " a summary of");
	mt_out_printf(out, " %s entries and %s other records%s", mt_show_count(check->entries).text,
		      mt_show_count(check->objects).text,
		      check->simulated ? ", from the software device" : "");
	if (check->recorded_losses)
		mt_out_printf(out, "; it notes %s gap%s in what was captured",
			      mt_show_count(check->recorded_losses).text,
			      mt_plural(check->recorded_losses));
	mt_out_str(out, check->growing ? "; it is still being recorded\n" : "\n");
}

static void print_json(struct mt_json *json, const char *path, const struct check *check,
		       const char *error)
{
	mt_json_object(json, NULL);
	mt_json_string(json, "path", path);
	mt_json_string(json, "result", error ? "unreadable" : check->places ? "damaged" : "ok");
	mt_json_string(json, "error", error);
	mt_json_u64(json, "entries", check->entries);
	mt_json_u64(json, "objects", check->objects);
	mt_json_u64(json, "damaged_places", check->places);
	mt_json_u64(json, "recorded_losses", check->recorded_losses);
	mt_json_bool(json, "simulated", check->simulated);
	mt_json_bool(json, "still_recording", check->growing);
	if (check->is_summary)
		mt_json_bool(json, "summary", true);
	mt_json_end(json);
}

static int verify_file(const char *path, struct mt_json *json)
{
	struct mt_stream *stream = NULL;
	struct check check = { 0 };
	struct mt_error err;
	int ret = mt_stream_open(path, NULL, &stream, &err);

	/* A flight recorder has rotated it away since its folder was listed. */
	if (ret == -ENOENT)
		return CLI_DONE;
	if (!ret && cli_progress_is_shown())
		mt_stream_watch(stream, show_progress, stream);
	if (!ret)
		ret = check_stream(&check, stream, &err);
	if (stream && cli_progress_is_shown())
		cli_progress(&(struct mt_read_progress){ mt_stream_bytes_taken(stream), 0, true });
	mt_stream_close(stream);
	if (cli_output.json)
		print_json(json, path, &check, ret ? err.text : NULL);
	else if (!ret)
		print_text(cli_stdout(), path, &check);
	mt_out_drain(cli_stdout());
	return ret ? cli_report(&err) : check.places ? CLI_FINDING : CLI_DONE;
}

static int verify_summary(const struct mt_inputs *inputs, size_t nth, struct mt_json *json)
{
	struct mt_catalog_file file = { 0 };
	struct mt_join_notes notes = { 0 };
	struct mt_error err;

	file.name = mt_inputs_summary(inputs, nth, &file.fd);

	const int ret = cli_check_summary(file, &notes, &err);
	const bool damaged = ret == -EBADMSG;
	const struct check check = { .entries = notes.entries,
				     .objects = notes.objects,
				     .places = damaged,
				     .recorded_losses = notes.losses,
				     .simulated = notes.simulated,
				     .is_summary = true };

	if (damaged)
		cli_warn("%s", err.text);
	if (cli_output.json)
		print_json(json, file.name, &check, ret && !damaged ? err.text : NULL);
	else if (!ret || damaged)
		print_text(cli_stdout(), file.name, &check);
	mt_out_drain(cli_stdout());
	if (damaged)
		return CLI_FINDING;
	return ret ? cli_report(&err) : CLI_DONE;
}

static int run(int count, char **operands)
{
	struct mt_json json = { 0 };
	struct mt_inputs *inputs;
	struct mt_error err;
	int status = CLI_DONE;

	if (cli_inputs_with_summaries(operands, count, &inputs, &err))
		return cli_report(&err);
	cli_progress_plan(mt_inputs_bytes(inputs));
	if (cli_output.json) {
		mt_json_document(&json, cli_stdout(), "verify");
		mt_json_array(&json, "traces");
	}
	for (size_t i = 0; i < mt_inputs_count(inputs); i++) {
		const int result = verify_file(mt_inputs_path(inputs, i), &json);

		status = MT_MAX(status, result);
	}
	for (size_t i = 0; i < mt_inputs_summary_count(inputs); i++) {
		const int result = verify_summary(inputs, i, &json);

		status = MT_MAX(status, result);
	}
	while (json.depth)
		mt_json_end(&json);
	mt_inputs_free(inputs);
	return status;
}

const struct cli_command cli_verify_command = {
	.name = "verify",
	.operands = "TRACE...",
	.summary = "check that traces are whole",
	.description =
		"Read every block of each trace or summary and check it. The exit status is 0 if all are whole, "
		"1 if one is damaged or cut short, and 2 if one is not a trace that this release reads.\n\n"
		"Every command reads what is left of a damaged trace, and 'mlx5trace edit' writes that as a sound one.",
	.examples = "mlx5trace verify run/",
	.options = { cli_json_options },
	.min_operands = 1,
	.max_operands = CLI_ANY_NUMBER,
	.run = run,
};
