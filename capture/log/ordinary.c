#include "capture/log/ordinary.h"

#include <strings.h>

/* The list has a space before and after each word. No word at all is among them too. */
static bool is_among(const char *list, const char *at, const char *end)
{
	char word[16] = " ";

	if (end - at > (ptrdiff_t)sizeof(word) - 3)
		return false;
	memcpy(mempcpy(word + 1, at, (size_t)(end - at)), " ", 2);
	return at == end || strcasestr(list, word);
}

static bool parts_words(char c)
{
	return c == ' ' || c == '_' || c == '-';
}

bool mt_is_work_completion(struct mt_substring text, struct mt_substring word)
{
	static const char before[] = " got bad error failed unexpected invalid send recv receive "
				     "read write poll polled polling received wr cq with in on a ";
	static const char after[] = " with status error err failed failure for from was has ";
	const char *const end = word.at - (word.at > text.at && parts_words(word.at[-1]));
	const char *const next = word.end + (word.end < text.end && parts_words(*word.end));
	const char *const previous = mt_skip_back(text.at, end, mt_is_letter);

	/* "[Makefile:12: completion] Error 2" and "completion.c": it is a name, or ends one. */
	if (word.end < text.end && *word.end && strchr("]'\"/", *word.end))
		return false;
	if (text.end - word.end >= 2 && *word.end == '.' && mt_is_letter(word.end[1]) &&
	    !mt_substring_starts((struct mt_substring){ word.end, text.end }, ".status"))
		return false;
	/* "Job 42 completed with status 5": the verb needs a word that says what completed. */
	if (previous == end && !strncasecmp(word.at, "completed", strlen("completed")))
		return false;
	return is_among(before, previous, end) &&
	       is_among(after, next, mt_skip(next, text.end, mt_is_letter));
}

bool mt_is_compared(struct mt_substring text, struct mt_substring name)
{
	const char *const at =
		mt_skip_back(text.at, mt_skip_back(text.at, name.at, mt_is_name), mt_is_space);

	return (at - text.at >= 2 && at[-1] == '=' && (at[-2] == '=' || at[-2] == '!')) ||
	       (at - text.at >= 4 && !memcmp(at - 4, "case", 4));
}

/* The same, but there must be a word. */
static bool is_one_of(const char *list, const char *at, const char *end)
{
	return at < end && is_among(list, at, end);
}

bool mt_starts_with_plural(struct mt_substring phrase)
{
	return is_one_of(" errors errs failures fails ", phrase.at,
			 mt_skip(phrase.at, phrase.end, mt_is_letter));
}

static bool is_clause_mark(char c)
{
	return c && strchr(",;:.()|/", c);
}

/* In "rank 0 failed" and "0 failed to create a QP", the 0 is no count. */
static bool follows_zero(struct mt_substring text, struct mt_substring word)
{
	const char *const end = mt_skip_back(text.at, word.at, mt_is_space);
	const char *const count = mt_skip_back(text.at, end, mt_is_name);
	const char *const before = mt_skip_back(text.at, count, mt_is_space);
	const char *const after = mt_skip(word.end, text.end, mt_is_space);

	if (end == word.at)
		return false;
	if (is_one_of(" no without zero ", count, end))
		return true;
	if (end - count != 1 || *count != '0')
		return false;
	if (mt_starts_with_plural(word))
		return true;
	return before > text.at && is_clause_mark(before[-1]) &&
	       (before < count || before[-1] == '(') &&
	       (after == text.end || (is_clause_mark(*after) && *after != ':' && *after != '('));
}

static bool parts_value(char c)
{
	return c == ' ' || c == ':' || c == '=' || c == '"';
}

/* In "failed: 0", the 0 may be an errno that the call did not set. */
static bool precedes_zero(struct mt_substring text, struct mt_substring word)
{
	const char *const count = mt_skip(word.end, text.end, parts_value);

	return count > word.end && count < text.end && *count == '0' &&
	       mt_skip(count, text.end, mt_is_name) == count + 1 &&
	       (*word.end == '=' || *word.end == '"' || mt_starts_with_plural(word));
}

bool mt_is_counted_as_none(struct mt_substring text, struct mt_substring word)
{
	return follows_zero(text, word) || precedes_zero(text, word);
}

/* What follows a printer's name: "nvme0n1:", "sshd[7]:", "usb 1-1:". */
static bool ends_tag(const char *at, const char *end)
{
	if (end - at >= 2 && *at == ' ' && mt_is_digit(at[1]))
		return true;
	if (at < end && mt_is_digit(*at))
		at = mt_skip(at, end, mt_is_alnum);
	return at < end && (*at == ':' || *at == '[');
}

bool mt_has_foreign_tag(struct mt_substring text, const char *at)
{
	/* Not shells or container engines, whose names stand before a job's own lines. */
	static const char printers[] =
		" nvme scsi sd sda sdb sdc sdd ata ahci megaraid mpt mmc mmcblk md usb xhci ehci "
		"hcd pci pcieport aer spi drm amdgpu nvrm iwlwifi bluetooth hci virtio ssh sshd "
		"scp sftp ftp rsync git curl wget make gmake cmake ninja npm pip apt nginx "
		"httpd mysql mysqld postgres mount smbd cifs openvpn ";

	for (const char *word = text.at; word < at; word++) {
		const char *const end = mt_skip(word, at, mt_is_letter);

		if (is_one_of(printers, word, end) && ends_tag(end, at))
			return true;
		word = mt_skip(word, at, mt_is_alnum);
	}
	return false;
}
