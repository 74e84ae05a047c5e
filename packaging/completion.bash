# shellcheck shell=bash
# Completes mesh's commands and flags from its own help, and what it runs as bash would.

_mesh_commands() { "$1" help | awk '/^Example/ { exit } /^  [a-z]/ { print $1 }'; }

# The usage line and the tables of a command's help: not its prose or examples.
_mesh_synopsis() { "$1" help "$2" | sed -n '/^Example/q; 1s/^usage: mesh [a-z]*//p; /^  [^ ]/s/\([^ ]\)  .*/\1/p'; }

_mesh() {
    local mesh=${1/#\~/$HOME} word=${COMP_WORDS[COMP_CWORD]} command=${COMP_WORDS[1]} words='' at=1
    if [ "$COMP_CWORD" = 1 ] || [ "$command$COMP_CWORD" = help2 ]; then
        words="$(_mesh_commands "$mesh") cc c++"
    elif _mesh_commands "$mesh" | grep -Fqx -- "$command"; then
        local synopsis
        synopsis=$(_mesh_synopsis "$mesh" "$command")
        for ((at = 2; at < COMP_CWORD; at++)); do
            [[ ${COMP_WORDS[at]} == -* || ${COMP_WORDS[at - 1]} == --timeout ]] || break
        done
        if [[ $synopsis == *COMMAND...* && ($at -lt $COMP_CWORD || $word != -*) ]]; then
            ! declare -F _command_offset >/dev/null || _command_offset "$at"
            return
        elif [[ $word == -* ]]; then
            words="$(grep -Eo -- '--[a-z][a-z-]*' <<<"$synopsis") --help"
        elif [ "$COMP_CWORD" = 2 ]; then
            words=$(tr -s '[]|, ' '\n' <<<"$synopsis" | grep -Ex '[a-z]+')
        fi
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word" | sort -u)
}

complete -o default -F _mesh mesh
