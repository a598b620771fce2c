#include "cli/perfetto.h"

#include "base/units.h"
#include "cli/output.h"
#include "cli/reading.h"
#include "output/perfetto.h"

static void explain_result(const struct mt_perfetto_notes *drawn, const struct mt_join_notes *notes)
{
	cli_join_warnings(notes);
	if (notes->simulated)
		cli_note("recorded on the software device: these times are not a NIC's");
	if (drawn->ticks)
		cli_warn(
			"the NIC's clock rate is unknown, so a tick is drawn as 1 ns; give it with "
			"--clock-khz (hca_core_clock in ibv_devinfo -v)");
	if (drawn->instants > drawn->unsignaled && !drawn->slices)
		cli_note(
			"no request has both a post time and a completion time, so each is an instant");
	if (drawn->untimed_requests)
		cli_warn("left out %s request%s with no time",
			 mt_show_count(drawn->untimed_requests).text,
			 mt_plural(drawn->untimed_requests));
	if (drawn->untimed_marks)
		cli_warn("put %s mark%s with no time at time 0",
			 mt_show_count(drawn->untimed_marks).text, mt_plural(drawn->untimed_marks));
	if (drawn->skew->text[0])
		cli_note("%s", drawn->skew->text);
	if (!drawn->slices && !drawn->instants && !drawn->marks)
		cli_warn("there was nothing to draw");
	if (drawn->bytes > MT_PERFETTO_COMFORTABLE_BYTES)
		cli_warn(
			"at %s this is probably too large for a browser; choose a part with --from and "
			"--to, or with --qpn",
			mt_show_bytes((double)drawn->bytes).text);
}

int cli_write_perfetto(struct mt_inputs *inputs, struct mt_error *err)
{
	struct mt_join_options options = *cli_join_options();
	struct mt_pass *pass = NULL;
	struct mt_analysis *writer;
	struct mt_out *out;
	int ret = cli_out_open(inputs, &out, err);

	if (ret)
		return ret;
	/* With a guessed clock rate, --from and --to would silently select the wrong window. */
	if (!options.filter->has_from && !options.filter->has_to)
		options.fallback_khz = MT_PERFETTO_FALLBACK_KHZ;
	ret = mt_pass_new(&options, &pass, err);
	if (!ret)
		ret = mt_pass_add(pass, &mt_perfetto_writer, out, &writer, err);
	if (!ret)
		ret = cli_read(inputs, pass, err);
	if (!ret && mt_join_notes(mt_pass_join(pass))->snapshot &&
	    !mt_perfetto_notes(writer)->slices && !mt_perfetto_notes(writer)->instants)
		ret = mt_fail(
			err, ENODATA,
			"a snapshot has no times, so there is no timeline to draw; give it to "
			"'mlx5trace explain'");
	if (!ret)
		explain_result(mt_perfetto_notes(writer), mt_join_notes(mt_pass_join(pass)));
	mt_pass_free(pass);
	return cli_out_close(ret, err);
}
