#include "decode/failed_call.h"

#include <stdio.h>

#include "trace/schema.h"

struct mt_failed_call_text mt_failed_call_text(const struct mt_failed_call_data *call)
{
	const char *name = mt_errno_name(call->error);
	struct mt_failed_call_text result;
	char error[96];

	if (name)
		snprintf(error, sizeof(error), "%s (%s)", name, strerror((int)call->error));
	else
		snprintf(error, sizeof(error), "errno %u", call->error);
	snprintf(result.text, sizeof(result.text), "%s(%s) failed with %s", call->call,
		 call->arguments, error);
	return result;
}
