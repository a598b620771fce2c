/* The scripts of all lanes. */
#include <stdlib.h>

#include "replay/script/script.h"

int mt_scripts_new(struct mt_scripts *scripts, size_t lanes, struct mt_error *err)
{
	int ret = 0;

	scripts->of_lane = calloc(lanes + 1, sizeof(struct mt_script *));
	if (!scripts->of_lane)
		return mt_fail_memory(err);
	while (scripts->count < lanes && !ret)
		ret = mt_script_new(&scripts->of_lane[scripts->count++], err);
	return ret;
}

void mt_scripts_free(struct mt_scripts *scripts)
{
	for (size_t i = 0; i < scripts->count; i++)
		mt_script_free(scripts->of_lane[i]);
	free(scripts->of_lane);
	*scripts = (struct mt_scripts){ 0 };
}
