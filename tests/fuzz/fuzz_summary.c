/*
 * The reader of summaries, and all that their figures go through. Checksums would stop the fuzzer
 * at the door, so with 'P' first the input is parts as they are before compression: each has the
 * sizes of its heading and its body, in two bytes each, and then those. Anything else is a file.
 */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "analyze/stats/analysis.h"
#include "analyze/summary/loader.h"
#include "output/blame/print.h"
#include "output/report/report.h"
#include "output/stats/print.h"

#define PARTS_MAX 4
/* Printing is slow, so only inputs of one size in so many do it. */
#define PRINT_ONE_IN 4

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static struct mt_out out;
static struct mt_error err;

static void must(int ret)
{
	if (ret)
		abort();
}

/* Its sizes and counts are put right, so that a change of length is not the end of the input. */
static void write_part(struct mt_summary_writer *writer, const uint8_t *bytes, size_t heading_bytes,
		       size_t body_bytes)
{
	struct mt_codec given = mt_codec_loading(bytes, heading_bytes, 0), mended = { 0 };
	const struct mt_bytes body = { (uint8_t *)bytes + heading_bytes, body_bytes, 0 };
	struct mt_heading heading = { 0 };

	mt_code_heading(&given, &heading);
	heading.following = 0;
	heading.body_bytes = body_bytes;
	if (!given.status) {
		mt_code_heading(&mended, &heading);
		must(mt_summary_writer_add(writer, &mended.out, &body, &err));
	}
	free(heading.origins.items);
	free(mended.out.items);
}

static void write_parts(int fd, const uint8_t *bytes, size_t size)
{
	struct mt_summary_writer *writer;

	must(mt_summary_writer_open(fd, "input", &writer, &err));
	for (size_t at = 0, count = 0; at + 4 <= size && count < PARTS_MAX; count++) {
		const size_t heading_bytes = MT_MIN(mt_le16(bytes + at), size - at - 4);
		const size_t body_bytes =
			MT_MIN(mt_le16(bytes + at + 2), size - at - 4 - heading_bytes);

		write_part(writer, bytes + at + 4, heading_bytes, body_bytes);
		at += 4 + heading_bytes + body_bytes;
	}
	must(mt_summary_writer_finish(writer, 0, &err));
	mt_summary_writer_free(writer);
}

static void print(const struct mt_catalog *catalog, const struct mt_loaded_pass *run)
{
	const struct mt_summary *summary = mt_stats_result(run->stats);
	struct mt_text names = { "" };
	struct mt_side side = { .percentile = 99 };
	struct mt_comparison comparison;
	const struct mt_report_run charts = { "input", summary,
					      mt_report_data_result(run->report) };

	mt_catalog_name(catalog, NULL, NULL, &names);
	mt_print_summary(&out, summary, true);
	mt_print_summary_json(&out, summary);
	mt_blame_print(&out, mt_blame_result(run->blame));
	mt_blame_print_json(&out, mt_blame_result(run->blame));
	must(mt_side_add(&side, summary, &err));
	must(mt_compare(&side, &side, &(struct mt_compare_options){ .percentile = 99 }, &comparison,
			&err));
	mt_report_write(&out, &(struct mt_report){ .run = charts,
						   .summarized = names.text,
						   .failed = "",
						   .blame = mt_blame_result(run->blame),
						   .baseline = charts,
						   .comparison = &comparison });
	mt_comparison_free(&comparison);
	mt_side_free(&side);
}

static void load(const struct mt_catalog *catalog, bool prints)
{
	struct mt_origins origins = { 0 };
	struct mt_loaded_pass run;

	must(mt_pass_new(NULL, &run.pass, &err));
	must(mt_pass_add(run.pass, &mt_stats_analysis, NULL, &run.stats, &err));
	must(mt_pass_add(run.pass, &mt_blame_analysis, NULL, &run.blame, &err));
	must(mt_pass_add(run.pass, &mt_report_analysis, NULL, &run.report, &err));
	if (!mt_summaries_load(catalog, &run, &origins, &err) && prints)
		print(catalog, &run);
	mt_pass_free(run.pass);
	mt_origins_free(&origins);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	const int fd = memfd_create("input", 0);
	struct mt_catalog catalog = { 0 };

	must(fd < 0);
	if (!out.name)
		mt_out_init(&out, open("/dev/null", O_WRONLY), "nowhere");
	if (size && bytes[0] == 'P')
		write_parts(fd, bytes + 1, size - 1);
	else
		must(mt_write_all(fd, bytes, size));
	if (!mt_catalog_add(&catalog, (struct mt_catalog_file){ "input", fd, false }, &err) &&
	    !mt_catalog_choose(&catalog, &err))
		load(&catalog, size % PRINT_ONE_IN == 0);
	mt_catalog_free(&catalog);
	close(fd);
	return 0;
}
