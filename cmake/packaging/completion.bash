# shellcheck shell=bash
# Completes the godwit command from its own help, so that the two cannot drift apart.
_godwit() {
  local words
  if [ "$COMP_CWORD" = 1 ]; then
    words="--help --version $("$1" --help | sed -n '/^Subcommands:/I,$s/^  \([a-z]\+\) .*/\1/p')"
  elif [ "${COMP_WORDS[1]}" != exec ]; then
    words=$("$1" "${COMP_WORDS[1]}" --help 2>/dev/null | grep -oE -- '--[a-z][a-z-]*')
  elif declare -F _command_offset >/dev/null; then
    _command_offset 2
    return
  fi
  mapfile -t COMPREPLY < <(compgen -W "${words:-}" -- "$2")
}
complete -o default -F _godwit godwit
