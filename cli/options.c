#include "cli/options.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/units.h"
#include "cli/cli.h"

#define OPTIONS_MAX 64
#define FIRST_LONG 256

/* A command's options, as getopt_long() wants them. */
static struct {
	const struct cli_option *all[OPTIONS_MAX];
	bool given[OPTIONS_MAX];
	int count;
	struct option longs[OPTIONS_MAX + 2];
	char letters[2 * OPTIONS_MAX + 4];
} table;

int cli_flag(const struct cli_option *option, const char *text, struct mt_error *err)
{
	(void)text;
	(void)err;
	*(bool *)option->target = true;
	return 0;
}

int cli_string(const struct cli_option *option, const char *text, struct mt_error *err)
{
	if (!*text)
		return mt_fail(err, EINVAL, "it cannot be empty");
	*(const char **)option->target = text;
	return 0;
}

static int check_range(const struct cli_option *option, double value, struct mt_error *err)
{
	if (value < option->min)
		return mt_fail(err, ERANGE, "the least is %.15g", option->min);
	if (option->max && value > option->max)
		return mt_fail(err, ERANGE, "the most is %.15g", option->max);
	return 0;
}

static int parse_whole(const struct cli_option *option, const char *text, uint64_t limit,
		       uint64_t *value, struct mt_error *err)
{
	if (!mt_parse_u64(text, value) || *value > limit)
		return mt_fail(err, EINVAL, "expected a whole number from %.15g to %llu",
			       option->min,
			       (unsigned long long)(option->max ? (uint64_t)option->max : limit));
	return check_range(option, (double)*value, err);
}

int cli_u32(const struct cli_option *option, const char *text, struct mt_error *err)
{
	uint64_t value;
	const int ret = parse_whole(option, text, UINT32_MAX, &value, err);

	if (!ret)
		*(uint32_t *)option->target = (uint32_t)value;
	return ret;
}

int cli_u64(const struct cli_option *option, const char *text, struct mt_error *err)
{
	return parse_whole(option, text, UINT64_MAX, option->target, err);
}

int cli_double(const struct cli_option *option, const char *text, struct mt_error *err)
{
	if (!mt_parse_double(text, option->target))
		return mt_fail(err, EINVAL, "expected a number that is not negative");
	return check_range(option, *(double *)option->target, err);
}

int cli_time(const struct cli_option *option, const char *text, struct mt_error *err)
{
	if (!mt_parse_ns(text, option->target))
		return mt_fail(err, EINVAL, "expected a time such as 500ns, 20us, 1.5ms or 2s");
	return check_range(option, (double)*(int64_t *)option->target, err);
}

int cli_size(const struct cli_option *option, const char *text, struct mt_error *err)
{
	if (!mt_parse_bytes(text, option->target))
		return mt_fail(err, EINVAL, "expected a size such as 4096, 64K, 16M or 1G");
	return check_range(option, (double)*(uint64_t *)option->target, err);
}

int cli_choice(const struct cli_option *option, const char *text, struct mt_error *err)
{
	for (unsigned int i = 0; option->choices[i]; i++) {
		if (!strcmp(text, option->choices[i])) {
			memcpy(option->target, &i, sizeof(i));
			return 0;
		}
	}
	return mt_fail(err, EINVAL, "expected %s", cli_value_label(option).text);
}

bool cli_given(const char *name)
{
	for (int i = 0; i < table.count; i++)
		if (table.given[i] && !strcmp(table.all[i]->name, name))
			return true;
	return false;
}

static void build_table(const struct cli_command *command)
{
	char *letters = stpcpy(table.letters, command->runs_program ? "+:h" : ":h");

	for (size_t i = 0; i < CLI_TABLES_MAX && command->options[i]; i++) {
		for (const struct cli_option *option = command->options[i];
		     option->name && table.count < OPTIONS_MAX; option++) {
			const bool takes_value = option->value || option->choices;

			table.longs[table.count] = (struct option){
				.name = option->name,
				.has_arg = takes_value ? required_argument : no_argument,
				.val = FIRST_LONG + table.count,
			};
			table.all[table.count++] = option;
			if (option->letter)
				*letters++ = option->letter;
			if (option->letter && takes_value)
				*letters++ = ':';
		}
	}
	table.longs[table.count] = (struct option){ .name = "help", .val = 'h' };
}

static int bad_usage(const struct cli_command *command, const struct mt_error *err)
{
	return cli_fail("%s\nUsage: mlx5trace %s [OPTION]... %s\nSee 'mlx5trace %s --help'.",
			err->text, command->name, command->operands ? command->operands : "",
			command->name);
}

/* code is what getopt_long() returned, and word the last argument that it took. */
static int take_option(int code, const char *word, struct mt_error *err)
{
	if (code == ':')
		return mt_fail(err, EINVAL, "%s needs a value", word);
	for (int i = 0; i < table.count; i++) {
		const struct cli_option *option = table.all[i];

		if (code != FIRST_LONG + i && code != option->letter)
			continue;
		table.given[i] = true;
		if (!option->parse(option, optarg, err))
			return 0;
		return mt_fail(err, EINVAL, "bad --%s '%.200s': %s", option->name,
			       optarg ? optarg : "", err->text);
	}
	if (optopt >= FIRST_LONG)
		return mt_fail(err, EINVAL, "--%s takes no value",
			       table.all[optopt - FIRST_LONG]->name);
	if (optopt)
		return mt_fail(err, EINVAL, "unknown option -%c", optopt);
	return mt_fail(err, EINVAL, "unknown option %s", word);
}

/* As getopt_long(). An abbreviation that fits several options is tried without the later ones. */
static int next_option(int argc, char **words)
{
	const int code = getopt_long(argc, words, table.letters, table.longs, NULL);
	struct option older[OPTIONS_MAX + 2] = { 0 };
	size_t count = 0;

	if (code != '?' || optopt)
		return code;
	for (int i = 0; i <= table.count; i++)
		if (i == table.count || !table.all[i]->is_later)
			older[count++] = table.longs[i];
	optind--;
	return getopt_long(argc, words, table.letters, older, NULL);
}

int cli_dispatch(const struct cli_command *command, int argc, char **argv,
		 int (*help)(const struct cli_command *command))
{
	/* getopt_long() reorders its array, and cli_argv must stay as it came. */
	static char **words;
	struct mt_error err;
	int code;

	words = calloc((size_t)argc + 1, sizeof(*words));
	if (!words)
		return cli_fail("out of memory");
	memcpy(words, argv, (size_t)argc * sizeof(*words));
	build_table(command);
	while ((code = next_option(argc, words)) != -1) {
		if (code == 'h')
			return help(command);
		if (take_option(code, words[optind - 1], &err))
			return bad_usage(command, &err);
	}
	if (argc - optind < command->min_operands)
		mt_error_set(&err, command->runs_program ? "no command to run" : "too few inputs");
	else if (argc - optind > command->max_operands)
		mt_error_set(&err, "unexpected '%s'", words[optind + command->max_operands]);
	else
		return command->run(argc - optind, words + optind);
	return bad_usage(command, &err);
}

struct cli_label cli_value_label(const struct cli_option *option)
{
	struct cli_label label = { "" };
	size_t used = 0;

	if (option->value)
		mt_copy_text(label.text, sizeof(label.text), option->value);
	for (size_t i = 0; option->choices && option->choices[i] && used < sizeof(label.text); i++)
		used += (size_t)snprintf(label.text + used, sizeof(label.text) - used, "%s%s",
					 i ? "|" : "", option->choices[i]);
	return label;
}
