#include "capture/log/prefix.h"

#include "capture/log/pattern.h"

/* Only the end of a longer one is read: the rest is other text that a line was glued to. */
#define PREFIX_CHARS_MAX 400

enum position {
	AT_BRACKET = 1 << 0,
	AT_WORD = 1 << 1,
	FIRST = 1 << 2, /* no word stands before it */
	AFTER_DATE = 1 << 3,
	AFTER_SYSLOG_DATE = 1 << 4,
};

static const struct {
	const char *pattern;
	uint32_t where; /* all of these */
} identities[] = {
	{ "[{},{rank}]<std", AT_BRACKET }, /* mpirun --tag-output */
	{ "[{:w}@{},{rank}]", AT_BRACKET }, /* the same since Open MPI 5 */
	{ "[{},{rank}][{host:w}:{pid}]", AT_BRACKET }, /* its detailed form */
	{ "[[{},{}],{rank}]", AT_BRACKET }, /* Open MPI's own lines */
	{ "[rank {rank}]", AT_BRACKET }, /* PyTorch */
	{ "[default{rank}]", AT_BRACKET }, /* torchrun --tee */
	{ "[pod/{host:w}/", AT_BRACKET }, /* kubectl logs --prefix */
	{ "[{host:w}:{pid} :", AT_BRACKET }, /* UCX */
	{ "[{host:w}:{pid}]", AT_BRACKET }, /* Open MPI */
	{ "[{rank}:{host:w}][", AT_BRACKET }, /* Intel MPI */
	{ "[WARN {host:w} {pid} {tid} ", AT_BRACKET }, /* UCCL */
	{ "[ERROR {host:w} {pid} {tid} ", AT_BRACKET },
	{ "[{rank}]", AT_BRACKET | FIRST }, /* mpiexec -l */
	{ "{rank}:", AT_WORD | FIRST }, /* srun --label */
	{ "{host:w}:{pid}:{tid} [{}]", AT_WORD }, /* NCCL */
	{ "{node:w}:{:w} [{}]", AT_WORD }, /* the same, with its numbers hidden */
	{ "{host:w}:UCM:{pid:x}:{:x}", AT_WORD }, /* DAPL */
	{ "{host:w}:SCM:{pid:x}:{:x}", AT_WORD },
	{ "{host:w}:CMA:{pid:x}:{:x}", AT_WORD },
	{ "pid={pid}, ip={host:w})", AT_WORD }, /* Ray */
	{ "pid={pid})", AT_WORD },
	{ "{host:w} kernel - ", AT_WORD | AFTER_DATE }, /* RFC 5424 */
	{ "{host:w} kernel:", AT_WORD | AFTER_DATE }, /* syslog and the journal */
	{ "{host:w} {:s}[{pid}]:", AT_WORD | AFTER_DATE },
	{ "{host:w} {:w}:", AT_WORD | AFTER_SYSLOG_DATE },
	{ "{node:w}:", AT_WORD | FIRST }, /* pdsh and clush */
};

/* These differ between the heading and the rows of one dump, or say nothing. */
static const char *const noise[] = { "<{}>", "cqe_dump:", "kern :{:w} :", "kern.{:w}" };

static bool has(struct mt_substring text, bool (*is)(char))
{
	while (text.at < text.end && !is(*text.at))
		text.at++;
	return text.at < text.end;
}

/* Any word can stand before a colon, but hosts in a cluster are numbered. */
static bool is_node(struct mt_substring name)
{
	return mt_is_letter(*name.at) && has(name, mt_is_digit) &&
	       !memchr(name.at, '_', mt_substring_size(name)) && !mt_substring_starts(name, "mlx");
}

/* "[btl_openib_component.c:3529:handle_wc]" and "[core.py:47]" are places in the source. */
static bool is_source_file(struct mt_substring name)
{
	static const char *const endings[] = {
		".c", ".cc", ".cpp", ".cu", ".h", ".py", ".go", ".rs"
	};

	for (size_t i = 0; i < MT_COUNT(endings); i++) {
		const size_t size = strlen(endings[i]);

		if (mt_substring_size(name) > size && !memcmp(name.end - size, endings[i], size))
			return true;
	}
	return false;
}

/* "[2024-03-01T10:00:00Z]" has the shape of a host and a pid. */
static bool brackets_time(struct mt_substring text, const char *bracket)
{
	struct mt_log_time time;

	return bracket + 1 < text.end && mt_log_time_parse(text, bracket + 1, &time) &&
	       time.clock != MT_LOG_UNTIMED;
}

static void take_identity(struct mt_substring text, uint32_t position, struct mt_prefix *prefix)
{
	const struct mt_capture *node, *host;
	struct mt_match match;
	size_t i;

	for (i = 0; i < MT_COUNT(identities); i++) {
		if ((position & identities[i].where) == identities[i].where &&
		    mt_pattern_match(identities[i].pattern, text, &match) == MT_MATCH)
			break;
	}
	if (i == MT_COUNT(identities))
		return;
	/* grep -n puts no space after its colon, and a time of day has none within. */
	if (position & AT_WORD && match.span.end[-1] == ':' &&
	    (match.span.end == text.end || *match.span.end != ' '))
		return;
	node = mt_captured(&match, "node");
	host = node && is_node(node->text) ? node : mt_captured(&match, "host");
	if (host && !has(host->text, mt_is_letter) &&
	    !memchr(host->text.at, '.', mt_substring_size(host->text)))
		return;
	if (host && is_source_file(host->text))
		return;
	if (host)
		mt_substring_copy(prefix->host, sizeof(prefix->host), host->text);
	prefix->pid = (uint32_t)mt_captured_or(&match, "pid", prefix->pid);
	prefix->tid = (uint32_t)mt_captured_or(&match, "tid", prefix->tid);
	if (prefix->rank == MT_NO_RANK && mt_captured_or(&match, "rank", UINT64_MAX) <= INT32_MAX)
		prefix->rank = (int32_t)mt_captured_or(&match, "rank", 0);
}

static const char *skip_noise(struct mt_substring text)
{
	struct mt_match match;

	for (size_t i = 0; i < MT_COUNT(noise); i++) {
		if (mt_lower(*text.at) == mt_lower(*noise[i]) &&
		    mt_pattern_match(noise[i], text, &match) == MT_MATCH)
			return match.span.end;
	}
	return NULL;
}

static void add_word(struct mt_prefix *prefix, size_t *length, struct mt_substring word)
{
	const size_t size = mt_substring_size(word);
	uint64_t number = 0;

	if (*length + size + 2 <= sizeof(prefix->label.text)) {
		memcpy(prefix->label.text + *length, word.at, size);
		*length += size + 1;
		memcpy(prefix->label.text + *length - 1, " ", 2);
	}
	if (has(word, mt_is_letter)) {
		prefix->shape = mt_hash(word.at, size, prefix->shape);
		return;
	}
	for (; word.at < word.end; word.at++)
		number = number * 10 + mt_hex_value(*word.at);
	prefix->counter += number;
}

static uint32_t position_after(enum mt_log_clock clock)
{
	if (clock == MT_LOG_NO_YEAR)
		return AFTER_DATE | AFTER_SYSLOG_DATE;
	return clock >= MT_LOG_UPTIME ? AFTER_DATE : 0;
}

void mt_prefix_parse(struct mt_substring text, struct mt_prefix *prefix)
{
	uint32_t position = FIRST;
	size_t length = 1;

	memset(&prefix->shape, 0, sizeof(*prefix) - offsetof(struct mt_prefix, shape));
	memcpy(prefix->label.text, " ", 2);
	prefix->rank = MT_NO_RANK;
	text.at = text.end - MT_MIN(mt_substring_size(text), PREFIX_CHARS_MAX);
	for (const char *at = text.at, *end; at < text.end; at = end) {
		const struct mt_substring rest = { at, text.end };
		struct mt_log_time time;

		end = skip_noise(rest);
		if (end)
			continue;
		if (!mt_is_alnum(*at)) {
			if (*at == '[' && !brackets_time(text, at))
				take_identity(rest, position | AT_BRACKET, prefix);
			end = at + 1;
		} else if ((end = mt_log_time_parse(text, at, &time))) {
			if (time.clock > prefix->time.clock)
				prefix->time = time;
			position = (position & FIRST) | position_after(time.clock);
		} else {
			if (at == text.at || !mt_is_name(at[-1]))
				take_identity(rest, position | AT_WORD, prefix);
			end = mt_skip(at, text.end, mt_is_alnum);
			add_word(prefix, &length, (struct mt_substring){ at, end });
			position = 0;
		}
	}
}

static bool begins_at(struct mt_substring text, const char *at, uint32_t position)
{
	const struct mt_substring rest = { at, text.end };
	struct mt_prefix prefix;
	struct mt_log_time time;

	if (*at == '[' ? brackets_time(text, mt_skip(at + 1, text.end, mt_is_space) - 1) :
			 mt_log_time_parse(text, at, &time) && time.clock != MT_LOG_UNTIMED)
		return true;
	prefix.host[0] = '\0';
	prefix.pid = prefix.tid = 0;
	prefix.rank = MT_NO_RANK;
	take_identity(rest, position | (*at == '[' ? AT_BRACKET : AT_WORD), &prefix);
	return mt_prefix_identifies(&prefix);
}

bool mt_prefix_begins(struct mt_substring text, bool starts_line)
{
	const char *at = text.at;

	/* glog has a letter and a date before the time, and Ray an actor's name before the pid. */
	for (int words = starts_line ? 3 : 1; words-- && at < text.end;) {
		if (begins_at(text, at, starts_line && at == text.at ? FIRST : 0))
			return true;
		at = memchr(at, ' ', (size_t)(text.end - at));
		at = at ? mt_skip(at, text.end, mt_is_space) : text.end;
	}
	return false;
}

bool mt_prefix_identifies(const struct mt_prefix *prefix)
{
	return prefix->host[0] || prefix->pid || prefix->rank != MT_NO_RANK;
}

bool mt_prefix_conflict(const struct mt_prefix *a, const struct mt_prefix *b)
{
	if (a->rank != MT_NO_RANK && b->rank != MT_NO_RANK && a->rank != b->rank)
		return true;
	if (a->pid && b->pid && a->pid != b->pid)
		return true;
	return a->host[0] && b->host[0] && strcmp(a->host, b->host) != 0;
}
