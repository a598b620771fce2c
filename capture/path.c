/* A source that owns its inputs, for a caller that only looks at each record as it comes. */
#include "capture/input.h"

struct path_source {
	struct mt_source source;
	struct mt_inputs *inputs;
	struct mt_source *inner;
};

static int next(struct mt_source *source, const struct mt_record **record, struct mt_error *err)
{
	struct mt_source *inner = ((struct path_source *)source)->inner;

	return inner->next(inner, record, err);
}

static void close_source(struct mt_source *source)
{
	struct path_source *own = (struct path_source *)source;

	if (own->inner)
		own->inner->close(own->inner);
	mt_inputs_free(own->inputs);
	free(own);
}

int mt_input_open_path(const char *path, mt_column_test *is_column,
		       void (*progress)(const struct mt_read_progress *progress),
		       struct mt_source **source, struct mt_error *err)
{
	const struct mt_input_options quiet = { .is_listed = true,
						.is_column = is_column,
						.progress = progress };
	struct path_source *own = calloc(1, sizeof(*own));
	int ret;

	if (!own)
		return mt_fail_memory(err);
	own->source = (struct mt_source){ .next = next, .close = close_source };
	ret = mt_inputs_new(&path, 1, &quiet, &own->inputs, err);
	if (!ret)
		ret = mt_inputs_open(own->inputs, &own->inner, err);
	if (ret)
		close_source(&own->source);
	else
		*source = &own->source;
	return ret;
}
