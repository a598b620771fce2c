#include "capture/collector/naming.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "capture/collector/flight_folder.h"

static int expand(const char *pattern, const struct mt_origin *who, char path[PATH_MAX],
		  struct mt_error *err)
{
	size_t used = strlen(path);

	for (const char *at = pattern; *at; at++) {
		char piece[sizeof(who->host)] = { *at };

		if (*at == '%' && *++at == 'h')
			mt_copy_text(piece, sizeof(piece), who->host);
		else if (piece[0] == '%' && *at == 'p')
			snprintf(piece, sizeof(piece), "%u", who->pid);
		else if (piece[0] == '%' && *at == 'r')
			snprintf(piece, sizeof(piece), "%d", MT_MAX(who->rank, 0));
		else if (piece[0] == '%' && *at != '%')
			return mt_fail(err, EINVAL,
				       "-o %s: after %% comes h (host), p (pid), r (rank) or %%",
				       pattern);
		if (used + strlen(piece) >= PATH_MAX)
			return mt_fail(err, ENAMETOOLONG, "the name given to -o is too long");
		used = (size_t)(stpcpy(path + used, piece) - path);
	}
	return 0;
}

/* Every rank does this at once, so one that is there already is fine. */
static int make_parents(char *path, struct mt_error *err)
{
	for (char *slash = path; *path && (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';

		const int ret = access(path, F_OK) && mkdir(path, 0777) && errno != EEXIST ?
					mt_fail_errno(err, "cannot create %s", path) :
					0;

		*slash = '/';
		if (ret)
			return ret;
	}
	return 0;
}

int mt_output_name(const char *pattern, const struct mt_origin *who, bool is_folder,
		   char path[PATH_MAX], struct mt_error *err)
{
	struct stat info;

	path[0] = '\0';

	int ret = pattern[0] ? expand(pattern, who, path, err) :
			       mt_fail(err, EINVAL, "the name given to -o is empty");

	if (ret || !strcmp(path, "-"))
		return ret;

	const bool has_slash = path[strlen(path) - 1] == '/';
	const bool is_inside = has_slash || (!stat(path, &info) && S_ISDIR(info.st_mode) &&
					     !(is_folder && mt_flight_is_at(path)));

	if (is_inside && !has_slash)
		ret = expand("/", who, path, err);
	if (is_inside && !ret)
		ret = expand(who->rank == MT_NO_RANK ? "%h-%p.mlx5t" : "%h-%r-%p.mlx5t", who, path,
			     err);
	return ret || (!is_inside && !strchr(pattern, '%')) ? ret : make_parents(path, err);
}

int mt_name_beside(const char *held, const struct mt_origin *who, enum mt_beside how,
		   char path[PATH_MAX], struct mt_error *err)
{
	static const char *const additions[] = { "-rank%r", "-pid%p", "-%h-pid%p" };
	const char *slash = strrchr(held, '/'), *name = slash ? slash + 1 : held;
	const char *dot = strrchr(name, '.');
	const char *extension = dot && dot != name ? dot : name + strlen(name);

	snprintf(path, PATH_MAX, "%.*s", (int)(extension - held), held);

	const int ret = expand(additions[how], who, path, err);
	const size_t used = strlen(path);

	mt_copy_text(path + used, PATH_MAX - used, extension);
	return ret;
}
