# Completion for stockade. It reads the program's own help, so it knows every command and option.
# shellcheck shell=bash

# Offers those lines of its input that start with the current word. No line is expanded.
_stockade_offer() {
	local line
	while IFS= read -r line; do
		[[ $line != "$current"* ]] || COMPREPLY+=("$line")
	done
}

# Offers what a placeholder in the help stands for.
_stockade_offer_for() {
	case $1 in
	NAME*) _stockade_offer < <("$program" ls 2>/dev/null | awk 'NR > 1 { print $1 }') ;;
	LABEL) _stockade_offer < <("$program" snapshots "${operands[0]}" 2>/dev/null | awk '{ print $1 }') ;;
	*'|'*) _stockade_offer <<<"${1//|/$'\n'}" ;;
	DIR) compopt -o dirnames 2>/dev/null ;;
	COMMAND) _stockade_offer < <(compgen -c -- "$current") && compopt -o default 2>/dev/null ;;
	FILE | PATH* | PATTERN | PROGRAM | SRC | DEST) compopt -o default 2>/dev/null ;;
	esac
}

# Prints the placeholder for the operand at a position, from 1. One with dots repeats.
_stockade_operand() {
	awk -v skip="$2" -v left="$1" 'NR == 1 {
		for (i = skip + 3; i <= NF && $i !~ /^[<>]/; i++) {
			repeats = $i ~ /\.\.\./
			gsub(/[][.]/, "", $i)
			if ($i !~ /^(-|OPTIONS)/ && (--left == 0 || repeats)) {
				print ($i == "COMMAND" && left ? "PATH" : $i)
				exit
			}
		}
	}' <<<"$help"
}

_stockade() {
	local program=${1/#\~/$HOME} current=$2 help names word wanted='' ended='' length=1 operands=()
	COMPREPLY=()
	names=$("$program" --help 2>/dev/null | sed -n 's/^  \([a-z]*\( [a-z]*\)\?\)  .*/\1/p')
	if ((COMP_CWORD == 1)); then
		_stockade_offer < <(cut -d ' ' -f 1 <<<"$names" | uniq)
		return
	fi
	names=$(awk -v group="${COMP_WORDS[1]}" '$1 == group { print $2 }' <<<"$names")
	[[ -z $names ]] || length=2
	if ((COMP_CWORD == length)); then
		_stockade_offer <<<"$names"
		return
	fi
	help=$("$program" "${COMP_WORDS[@]:1:length}" --help 2>/dev/null) || return 0

	# bash makes a word of each = and :, as in --label a=b.
	for word in "${COMP_WORDS[@]:length+1:COMP_CWORD-length-1}"; do
		if [[ $word == [=:] ]]; then
			wanted=${wanted:-VALUE}
		elif [[ $wanted ]]; then
			wanted=
		elif [[ $word == -- ]]; then
			ended=yes
		elif [[ $word == -?* && ! $ended ]]; then
			wanted=$(awk -F '  +' -v flag="$word" 'split($2, w, " ") && w[1] == flag { print w[2] }' <<<"$help")
		else
			operands+=("$word")
		fi
	done
	if [[ ! $wanted && ! $ended && $current == -* ]]; then
		_stockade_offer < <(awk '/^  -/ { print $1 }' <<<"$help")
	else
		_stockade_offer_for "${wanted:-$(_stockade_operand $((${#operands[@]} + 1)) $length)}"
	fi
}

complete -F _stockade stockade
