#include "analyze/summary/summarizer.h"

#include "analyze/blame/sampler.h"
#include "analyze/blame/stored.h"
#include "analyze/report/stored.h"
#include "analyze/stats/stored.h"
#include "analyze/summary/heading.h"
#include "analyze/waits/waits.h"

struct mt_summarizer {
	struct mt_pass *pass;
	struct mt_analysis *extents, *sampler;
	struct mt_by_origin stats, report;
};

int mt_summarizer_new(const struct mt_join_options *options, struct mt_summarizer **result,
		      struct mt_error *err)
{
	struct mt_summarizer *summarizer = calloc(1, sizeof(*summarizer));
	int ret;

	if (!summarizer)
		return mt_fail_memory(err);
	summarizer->stats = mt_stats_by_origin();
	summarizer->report = mt_report_by_origin();
	ret = mt_pass_new(options, &summarizer->pass, err);
	if (!ret)
		ret = mt_pass_add(summarizer->pass, &mt_extent_analysis, NULL, &summarizer->extents,
				  err);
	if (!ret)
		ret = mt_pass_add_by_origin(summarizer->pass, &summarizer->stats, err);
	if (!ret)
		ret = mt_pass_add(summarizer->pass, &mt_sampler_analysis, NULL,
				  &summarizer->sampler, err);
	if (!ret)
		ret = mt_pass_add_by_origin(summarizer->pass, &summarizer->report, err);
	if (ret)
		mt_summarizer_free(summarizer);
	else
		*result = summarizer;
	return ret;
}

struct mt_pass *mt_summarizer_pass(const struct mt_summarizer *summarizer)
{
	return summarizer->pass;
}

void mt_summarizer_free(struct mt_summarizer *summarizer)
{
	if (!summarizer)
		return;
	mt_pass_free(summarizer->pass);
	free(summarizer);
}

static bool has_origin(const struct mt_part *part, const struct mt_origin *origin)
{
	for (size_t i = 0; i < part->origins.count; i++)
		if (part->origins.items[i] == origin)
			return true;
	return false;
}

/* NULL if the filter has left that origin out. */
static struct mt_part *part_of(struct mt_part *parts, size_t count, const struct mt_origin *origin)
{
	return origin->process < count && has_origin(&parts[origin->process], origin) ?
		       &parts[origin->process] :
		       NULL;
}

/* Gives each process's part its origins, queues and connections. False when out of memory. */
static bool divide(const struct mt_join *join, const struct mt_process_extent *processes,
		   struct mt_part *parts, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (!mt_vec_reserve(&parts[i].origins, processes[i].origins.count))
			return false;
		for (size_t j = 0; j < processes[i].origins.count; j++)
			parts[i].origins.items[parts[i].origins.count++] =
				processes[i].origins.items[j];
	}
	for (size_t i = 0; i < mt_join_queue_count(join); i++) {
		const struct mt_queue *queue = mt_join_queue(join, i);
		struct mt_part *part = part_of(parts, count, queue->origin);

		if (part && !mt_vec_reserve(&part->queues, part->queues.count + 1))
			return false;
		if (part)
			part->queues.items[part->queues.count++] = queue;
	}
	for (size_t i = 0; i < mt_join_connection_count(join); i++) {
		const struct mt_connection *connection = mt_join_connection(join, i);
		struct mt_part *part = part_of(parts, count, connection->queue->origin);

		if (part && !mt_vec_reserve(&part->connections, part->connections.count + 1))
			return false;
		if (part)
			part->connections.items[part->connections.count++] = connection;
	}
	return true;
}

/* What the headings of a batch share. */
static struct mt_heading batch_heading(const struct mt_join *join,
				       const struct mt_process_extent *processes, size_t count)
{
	struct mt_heading heading = { .version = MT_SUMMARY_VERSION,
				      .start_ns = mt_join_start_ns(join),
				      .notes = *mt_join_notes(join) };

	for (const struct mt_process_extent *process = processes; process < processes + count;
	     process++) {
		if (!process->origins.count)
			continue;
		heading.batch_size++;
		heading.batch +=
			mt_mix64(mt_process_identity(process->origins.items[0], &process->extent) +
				 process->extent.entries + process->extent.last_ns);
	}
	heading.following = heading.batch_size;
	return heading;
}

static int write_part(struct mt_summarizer *summarizer, struct mt_summary_writer *writer,
		      struct mt_heading heading, const struct mt_part *part, struct mt_error *err)
{
	struct mt_codec head = { 0 }, body = { 0 };
	int ret;

	mt_join_save(mt_pass_join(summarizer->pass), part, &body);
	mt_stats_save(&summarizer->stats, part, &body);
	mt_blame_save(summarizer->sampler, part, &body);
	mt_report_save(&summarizer->report, part, &body);
	heading.body_bytes = body.out.count;
	if (mt_codec_got(&head, mt_vec_reserve(&heading.origins, part->origins.count))) {
		for (size_t i = 0; i < part->origins.count; i++)
			heading.origins.items[heading.origins.count++] = *part->origins.items[i];
		mt_code_heading(&head, &heading);
	}
	if (head.status || body.status)
		ret = mt_fail_memory(err);
	else if (body.out.count > MT_PART_BYTES_MAX)
		ret = mt_fail(err, E2BIG,
			      "the summary of one process is over the limit of 512 MiB");
	else
		ret = mt_summary_writer_add(writer, &head.out, &body.out, err);
	free(heading.origins.items);
	free(head.out.items);
	free(body.out.items);
	return ret;
}

int mt_summarizer_write(struct mt_summarizer *summarizer, int fd, const char *name,
			struct mt_error *err)
{
	const struct mt_join *join = mt_pass_join(summarizer->pass);
	size_t count;
	const struct mt_process_extent *processes = mt_extents(summarizer->extents, &count);
	struct mt_heading heading = batch_heading(join, processes, count);
	struct mt_part *parts = calloc(count + 1, sizeof(*parts));
	struct mt_summary_writer *writer = NULL;
	int ret = parts && divide(join, processes, parts, count) ? 0 : mt_fail_memory(err);

	if (!ret && count > MT_WAITS_PROCESSES_MAX)
		ret = mt_fail(err, E2BIG, "more than %d processes; summarize fewer at a time",
			      MT_WAITS_PROCESSES_MAX);
	if (!ret)
		ret = mt_summary_writer_open(fd, name, &writer, err);
	for (size_t i = 0; !ret && i < count; i++) {
		if (!parts[i].origins.count)
			continue;
		heading.following--;
		heading.extent = processes[i].extent;
		ret = write_part(summarizer, writer, heading, &parts[i], err);
	}
	if (!ret)
		ret = mt_summary_writer_finish(writer, heading.notes.entries, err);
	mt_summary_writer_free(writer);
	for (size_t i = 0; parts && i < count; i++)
		mt_part_free(&parts[i]);
	free(parts);
	return ret;
}
