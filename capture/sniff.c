#include "capture/sniff.h"

#include <fnmatch.h>

#define MAGIC(bytes) bytes, sizeof(bytes) - 1
#define MESSAGE_PREFIX "mlx5trace: "

static const struct {
	size_t at;
	const char *magic;
	size_t size;
	const char *name_pattern; /* where the magic number says only that it is compressed */
	const char *kind, *command;
} archives[] = {
	{ 257, MAGIC("ustar"), NULL, "tar", "tar -xf" },
	{ 0, MAGIC("\x1f\x8b"), "*.tar.gz", "tar", "tar -xf" },
	{ 0, MAGIC("\x1f\x8b"), "*.tgz", "tar", "tar -xf" },
	{ 0, MAGIC("\xfd\x37zXZ"), "*.tar.xz", "tar", "tar -xf" },
	{ 0, MAGIC("\xfd\x37zXZ"), "*.txz", "tar", "tar -xf" },
	{ 0, MAGIC("BZh"), "*.tar.bz2", "tar", "tar -xf" },
	{ 0, MAGIC("BZh"), "*.tbz*", "tar", "tar -xf" },
	{ 0, MAGIC("\x04\x22\x4d\x18"), "*.tar.lz4", "tar", "tar -I lz4 -xf" },
	{ 0, MAGIC("PK\x03\x04"), NULL, "zip", "unzip" },
	{ 0, MAGIC("7z\xbc\xaf\x27\x1c"), NULL, "7-Zip", "7z x" },
	{ 0, MAGIC("Rar!\x1a\x07"), NULL, "RAR", "unrar x" },
	{ 0, MAGIC("!<arch>\n"), NULL, "ar", "ar x" },
	{ 0, MAGIC("07070100"), NULL, "cpio", "cpio -id -F" },
	{ 0, MAGIC("07070200"), NULL, "cpio", "cpio -id -F" },
	{ 0, MAGIC("070707"), NULL, "cpio", "cpio -id -F" },
	{ 0, MAGIC("\xc7\x71"), NULL, "cpio", "cpio -id -F" },
};

int mt_refuse_archive(const char *name, const uint8_t *head, size_t size, struct mt_error *err)
{
	/* A row of a dump can begin like a cpio header, but no text has the NUL after its name. */
	if (!memchr(head, 0, size))
		return 0;
	for (size_t i = 0; i < MT_COUNT(archives); i++) {
		if (size < archives[i].at + archives[i].size ||
		    memcmp(head + archives[i].at, archives[i].magic, archives[i].size) != 0 ||
		    (archives[i].name_pattern && fnmatch(archives[i].name_pattern, name, 0)))
			continue;
		return mt_fail(err, EMEDIUMTYPE,
			       "%s is a %s archive; unpack it with '%s %s', and give its files",
			       name, archives[i].kind, archives[i].command,
			       strcmp(name, "standard input") ? name : "FILE");
	}
	return 0;
}

/* As fnmatch() patterns for the start of the file. Those of a line's text match within it. */
static const struct {
	const char *pattern;
	bool is_first_line;
	enum mt_own_output kind;
} outputs[] = {
	{ "<!DOCTYPE html>*mlx5trace report</title>*", false, MT_OWN_RESULT },
	{ "{\n  \"schema_version\": [0-9],\n  \"command\": *", false, MT_OWN_RESULT },
	{ "{\"schema_version\":[0-9],\"command\":*", true, MT_OWN_RESULT },
	{ "{\"displayTimeUnit\":\"ns\",\"traceEvents\":*", true, MT_OWN_RESULT },
	{ "{\"[cq][qp]n\":*", true, MT_OWN_RESULT },
	{ "{\"kind\":\"*\",\"number\":*\"generation\":*", true, MT_OWN_RESULT },
	{ "[cq][qp]n,[a-z]*", true, MT_OWN_RESULT },
	{ "kind,number,generation,*", true, MT_OWN_RESULT },
	{ "event,qpn,host_ns,*", true, MT_OWN_RESULT },
	{ "{\"event\":\"*\",\"qpn\":*\"pause_quanta\":*", true, MT_OWN_RESULT },
	{ "PAR1*", true, MT_OWN_RESULT },
	{ "# HELP mlx5trace_*", true, MT_OWN_RESULT },
	{ "First error: *", true, MT_OWN_RESULT },
	{ "Only flushes: [0-9]*", true, MT_OWN_RESULT },
	{ "No error in [0-9]* request*", true, MT_OWN_RESULT },
	{ "No error[,.] [abT][nuh][dte] *", true, MT_OWN_RESULT },
	{ "No request failed, but *", true, MT_OWN_RESULT },
	{ "* in [0-9]* request*, [0-9]* MR*, [0-9]* QP* and [0-9]* CQ*.", true, MT_OWN_RESULT },
	{ "Simulated: these timings are the software device's*", true, MT_OWN_RESULT },
	{ "Sent: [0-9]* request*", true, MT_OWN_RESULT },
	{ "Received: [0-9]*", true, MT_OWN_RESULT },
	{ "1. Environment and counters", true, MT_OWN_RESULT },
	{ "Plan: [0-9]* request*", true, MT_OWN_RESULT },
	{ "process record, host time [0-9]*", true, MT_OWN_RESULT },
	{ "*: ok, [0-9]* entr* and [0-9]* other record*", true, MT_OWN_RESULT },
	{ "No * stands out, in [0-9]* of traffic*", true, MT_OWN_RESULT },
	{ "Cannot tell[.:] *", true, MT_OWN_RESULT },
	{ "*\nRanks\n *rank  host *pid  own time *waiting  Gb/s busy\n*", false, MT_OWN_RESULT },
	{ "??:??:??  * Gb/s sent in the last [0-9]*", true, MT_OWN_RESULT },
	{ "??:??:??  No process has a QP*", true, MT_OWN_RESULT },
	{ "Request [A-Z]* 0x*\n  [CW]QE *", false, MT_OWN_HEX },
	{ "[CW]QE [A-Z]* on *QP 0x*", true, MT_OWN_HEX },
	{ "[CW]QE [A-Z]* on SRQ 0x*", true, MT_OWN_HEX },
	/* libmlx5 prints a WQE's address and a line of its source where these have 0. */
	{ "dump wqe at 0x0", true, MT_OWN_HEX },
	{ "mlx5_get_next_cqe:0: dump cqe*", true, MT_OWN_HEX },
};

/* Whatever explain's headline is, a list under one of these titles follows its few lines. */
static bool is_diagnosis(const char *text)
{
	static const char *const titles[] = { "\nFacts\n  - ", "\nNext\n  - " };

	for (int line = 0; line < 4 && (text = strchr(text, '\n')); line++) {
		text++;
		for (size_t i = 0; i < MT_COUNT(titles); i++)
			if (!strncmp(text, titles[i], strlen(titles[i])))
				return true;
	}
	return false;
}

/*
 * Passes over a cell of CSV or a value of JSON, or gives NULL if that column cannot have it.
 * Somebody's log with a message under "line" or "event" must not be taken for a table.
 */
static const char *skip_cell(const char *at, const char *name, size_t length, bool json)
{
	static const char *const with_spaces[] = { "device", "peer_device", "sges", "fields" };
	bool quoted = false, may_have_spaces = false;

	for (size_t i = 0; i < MT_COUNT(with_spaces); i++)
		may_have_spaces |=
			strlen(with_spaces[i]) == length && !memcmp(with_spaces[i], name, length);
	for (; *at && *at != '\n' && (quoted || !strchr(json ? ",}" : ",", *at)); at++) {
		if (*at == ' ' && !may_have_spaces)
			return NULL;
		if (json && *at == '\\' && at[1])
			at++;
		else if (*at == '"')
			quoted = !quoted;
	}
	return at;
}

static const char *skip_messages(const char *text)
{
	while (!strncmp(text, MESSAGE_PREFIX, strlen(MESSAGE_PREFIX)) && strchr(text, '\n'))
		text = strchr(text, '\n') + 1;
	return text;
}

/* The text may end anywhere after the header. */
static bool is_csv_table(const char *header, mt_column_test *is_column)
{
	const char *name = header, *at;
	size_t length;

	for (;; name += length + 1) {
		length = strcspn(name, ",\n");
		if (!name[length] || !is_column(name, length))
			return false;
		if (name[length] == '\n')
			break;
	}
	for (at = name + length + 1, name = header; strchr(at, '\n');) {
		if (name == header)
			at = skip_messages(at);
		length = strcspn(name, ",\n");
		at = skip_cell(at, name, length, false);
		if (!at || (*at && *at++ != name[length]))
			return false;
		name = name[length] == ',' ? name + length + 1 : header;
	}
	return true;
}

/* By its first line. */
static bool is_json_table(const char *at, mt_column_test *is_column)
{
	for (char before = '{'; at[0] == before && at[1] == '"'; before = ',') {
		const char *name = at + 2;
		const size_t length = strcspn(name, "\"");

		if (strncmp(name + length, "\":", 2) != 0 || !is_column(name, length))
			return false;
		at = skip_cell(name + length + 2, name, length, true);
		if (!at || *at == '}')
			return at && at[1] == '\n';
	}
	return false;
}

enum mt_own_output mt_sniff_own_output(const uint8_t *head, size_t size, mt_column_test *is_column)
{
	char whole[MT_OUTPUT_SNIFF_BYTES + 1] = "", line[512];
	const char *text;

	memcpy(whole, head, MT_MIN(size, MT_OUTPUT_SNIFF_BYTES));
	/* Our warnings come first in what was saved with 2>&1. */
	text = skip_messages(whole);
	mt_copy_text(line, MT_MIN(sizeof(line), strcspn(text, "\n") + 1), text);
	for (size_t i = 0; i < MT_COUNT(outputs); i++)
		if (!fnmatch(outputs[i].pattern, outputs[i].is_first_line ? line : text, 0))
			return outputs[i].kind;
	if (is_column && (is_csv_table(text, is_column) || is_json_table(text, is_column)))
		return MT_OWN_RESULT;
	return is_diagnosis(text) ? MT_OWN_RESULT : MT_NOT_OWN_OUTPUT;
}
