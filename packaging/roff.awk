# Turns the Markdown that docs/ uses into the body of a man page. A table's row becomes a tagged
# paragraph, as a terminal is too narrow for its columns.

function swap(text, from, to,    out, at) {
	for (out = ""; (at = index(text, from)); text = substr(text, at + length(from)))
		out = out substr(text, 1, at - 1) to
	return out text
}

function escaped(text) {
	text = swap(swap(text, "\\", "\\e"), "-", "\\-")
	return swap(swap(swap(text, "'", "\\(aq"), "~", "\\(ti"), "^", "\\(ha")
}

# A link keeps its words. Code and strong text are bold.
function inline(text,    words, parts, count, i, out) {
	while (match(text, /\[[^]`]+\]\([^) ]+\)/)) {
		words = substr(text, RSTART + 1, RLENGTH)
		text = substr(text, 1, RSTART - 1) substr(words, 1, index(words, "](") - 1) \
			substr(text, RSTART + RLENGTH)
	}
	count = split(escaped(text), parts, "`")
	for (i = 1; i <= count; i++) {
		while (i % 2 && sub(/\*\*/, "\001", parts[i]))
			sub(/\*\*/, "\002", parts[i])
		out = out (i % 2 ? parts[i] : "\001" parts[i] "\002")
	}
	return "\\&" swap(swap(out, "\001", "\\fB"), "\002", "\\fR")
}

function begin(kind) {
	if (block == "code" && kind != "code")
		print ".fi\n.RE"
	if (kind != block && kind ~ /code|text/ && last != "heading")
		print ".PP"
	if (kind != block && kind == "code")
		print ".RS 4\n.nf"
	if ((block = kind))
		last = kind
}

function split_row(cells,    count, i) {
	count = split(swap($0, "\\|", "\003"), cells, "|") - 2
	for (i = 1; i <= count; i++) {
		cells[i] = swap(cells[i + 1], "\003", "|")
		gsub(/^ +| +$/, "", cells[i])
	}
	return count
}

function label(column) {
	return heads[column] != "" ? heads[column] ": " : ""
}

# In a wide table the first two cells make the tag. An empty first one repeats that above it.
function print_row(    cells, count, tagged, i, printed) {
	count = split_row(cells)
	tagged = count > 4 ? 2 : 1
	above = cells[1] != "" ? cells[1] : above
	print ".TP\n" inline(above (tagged == 2 ? ": " cells[2] : ""))
	for (i = tagged + 1; i <= count; i++)
		if (cells[i] != "")
			print (printed++ ? ".br\n" : "") inline(label(i) cells[i])
}

/^    / {
	print_gap = block == "code" && gap
	begin("code")
	print (print_gap ? "\\&\n" : "") "\\&" escaped(substr($0, 5))
	gap = 0
	next
}
/^$/ { if (block == "code") gap = 1; else begin(""); next }
/^#/ {
	begin("heading")
	title = substr($0, length($1) + 2)
	print (length($1) > 2 ? ".SS " inline(title) : ".SH " escaped(toupper(title)))
	next
}
/^\|/ && block != "table" { begin("table"); split_row(heads); next }
/^\|---/ { next }
/^\|/ { print_row(); next }
/^(-|[0-9]+\.) / {
	begin("item")
	print ".IP " ($1 == "-" ? "\\(bu" : $1) " 3\n" inline(substr($0, length($1) + 2))
	next
}
{ if (block != "item") begin("text"); sub(/^ +/, ""); print inline($0) }
END { begin("") }
