#compdef stockade
# It reads the program's own help, so it knows every command and option.

setopt local_options extended_glob
local program=${(Q)~words[1]} row word action
local -a help listed specs match mbegin mend

# Offers the first column of what a command prints, from the row $1 on.
_stockade_first_column() {
	local -a rows=(${(f)"$($program ${@:2} 2>/dev/null)"})
	compadd -- ${${rows[$1,-1]}%% *}
}

# Sets `action` to what completes a placeholder in the help.
_stockade_action() {
	case $1 in
	NAME*) action='{_stockade_first_column 2 ls}' ;;
	LABEL) action='{_stockade_first_column 1 snapshots $line[1]}' ;;
	*'|'*) action="(${1//|/ })" ;;
	DIR) action='_files -/' ;;
	FILE | PATH* | PATTERN | PROGRAM | SRC | DEST) action=_files ;;
	*) action=' ' ;;
	esac
}

# Each command as NAME:SUMMARY, where a name may be two words.
for row in ${(f)"$($program --help 2>/dev/null)"}; do
	[[ $row == (#b)'  '([a-z]##( [a-z]##|))'  '' '#(*) ]] && listed+=("$match[1]:$match[3]")
done
if ((CURRENT == 2)); then
	listed=(${(u)listed/(#b)(#s)([a-z]##) *:*/$match[1]})
	_describe command listed
	return
fi

local -a name=($words[2])
listed=(${${(M)listed:#$words[2] *}#* })
if (($#listed)); then
	((CURRENT == 3)) && { _describe command listed; return }
	name+=($words[3])
fi
help=(${(f)"$($program $name --help 2>/dev/null)"})
shift $#name words
((CURRENT -= $#name))

for row in $help; do
	[[ $row == (#b)'  '(-[^ ]##)' '([^ ]#)' '##(*) ]] || continue
	_stockade_action "$match[2]"
	specs+=("*$match[1]${match[2]:+${${${(M)match[1]:#--*}:+=}:-+}}[${match[3]//[][]/}]${match[2]:+:${match[2]//:/\\:}:$action}")
done
for word in ${=${${help[1]#usage: stockade $name}%% [\<\>]*}//[][]/}; do
	_stockade_action ${word%...}
	case $word in
	-* | OPTIONS) ;;
	COMMAND...) specs+=('(-)*:::command:_normal') ;;
	*...) specs+=("*:${word%...}:$action") ;;
	*) specs+=(":$word:$action") ;;
	esac
done
_arguments -S $specs
