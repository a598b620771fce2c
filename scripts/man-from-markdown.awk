# Turn a page of docs/ into a man page. Set name, section, summary and version with -v.
# It knows headings, paragraphs, lists, fenced code, tables, links, `code` and **bold**.

function replace(text, from, to,    at, done) {
	done = ""
	while ((at = index(text, from))) {
		done = done substr(text, 1, at - 1) to
		text = substr(text, at + length(from))
	}
	return done text
}

function literal(text) {
	text = replace(replace(replace(text, "\\", "\\e"), "-", "\\-"), "'", "\\(aq")
	return text ~ /^\./ ? "\\&" text : text
}

# Bold may go on in the next line of a paragraph, so its state is global.
function prose(text,    done, link) {
	while (match(text, /\[[^]]*\]\([^)]*\)/)) {
		link = substr(text, RSTART + 1, RLENGTH - 1)
		text = substr(text, 1, RSTART - 1) replace(link, "](", " (") substr(text, RSTART + RLENGTH)
	}
	text = literal(text)
	done = ""
	while (match(text, /`|\*\*/)) {
		bold = !bold
		done = done substr(text, 1, RSTART - 1) (bold ? "\\fB" : "\\fR")
		text = substr(text, RSTART + RLENGTH)
	}
	return done text
}

# A table is too wide for a terminal, so each row becomes a tagged paragraph.
function table_row(line,    cells, count, i) {
	count = split(replace(line, "\\|", "\001"), cells, / *\| */)
	if (!in_table) {
		in_table = split(line, headings, / *\| */)
		return
	}
	print ".TP"
	for (i = 2; i < count; i++) {
		if (cells[i] == "" && i > 2)
			continue
		if (i > 3)
			print ".br"
		print "\\&" prose((count > 4 ? headings[i] ": " : "") replace(cells[i], "\001", "|"))
	}
}

BEGIN {
	print ".\\\" -*- coding: UTF-8 -*-"
	printf ".TH %s %s \"\" \"mlx5trace %s\"\n.nh\n.ad l\n", name, section, version
	printf ".SH NAME\n%s \\- %s\n.SH DESCRIPTION\n", name, summary
	after_heading = 1
}

/^ *```/ {
	print in_code ? ".EE\n.RE\n.nh" : (after_heading ? "" : ".PP\n") ".RS 4\n.EX"
	in_code = !in_code
	after_heading = 0
	next
}
in_code { print literal($0); next }
/^# / { next }
/^ *$/ { new_paragraph = 1; in_table = 0; next }
/^##/ {
	request = /^## / ? ".SH " : ".SS "
	sub(/^#+ /, "")
	gsub(/`/, "")
	print request literal(request == ".SH " ? toupper($0) : $0)
	after_heading = 1
	next
}
/^\|[-:| ]+$/ { next }
/^\|/ { table_row($0); after_heading = 0; next }
{
	if (match($0, /^ *([-*]|[0-9]+\.) /)) {
		print ".IP " ($1 ~ /^[0-9]/ ? $1 : "\\(bu") " 3"
		$0 = substr($0, RLENGTH + 1)
	} else if (new_paragraph && !after_heading) {
		print ".PP"
	}
	sub(/^ +/, "")
	print prose($0)
	new_paragraph = after_heading = 0
}

END { print ".SH SEE ALSO\n.BR mlx5trace (1)" }
