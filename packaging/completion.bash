# shellcheck shell=bash
# Bash completion for prws. Options, commands and keys come from the program itself.

# Prints the first column of the tables in `prws reference`, from heading $2 to heading $3.
_prws_reference() {
  "$1" reference | sed -n "/^## $2/,/^## $3/s/^| \`\([^ \`]*\).*/\1/p"
}

_prws() {
  local program=$1 word=$2 previous=$3 command=${COMP_WORDS[1]} choices=
  if ((COMP_CWORD == 1)); then
    choices=$("$program" --help | sed -n '/^Subcommands/,$s/^  \([a-z]\+\) .*/\1/p')
  elif [[ $word == -* ]]; then
    choices=$("$program" "$command" --help 2>/dev/null | grep -oE -- '--[a-z-]+')
  elif [[ $previous =~ ^(--set|set|get|reset)$ ]]; then
    choices=$(_prws_reference "$program" Server Admin)
  elif [[ $command == ctl && ($previous =~ ^(ctl|--json)$ || ${COMP_WORDS[COMP_CWORD - 2]} =~ ^(--admin|--config|-c)$) ]]; then
    choices=$(_prws_reference "$program" Admin Metrics)
  fi
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

complete -o default -F _prws prws
