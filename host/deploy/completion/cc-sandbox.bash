# shellcheck shell=bash
# Completion for cc-sandbox's programs. It reads their --help, so it cannot fall behind them.

# The commands that help text $1 lists, and the words that follow "$2" in its usage lines.
_cc_sandbox_commands() {
    sed -n -E -e '/^(Usage:| {6}) '"$2"' [a-z]/ {
            s/^(Usage:| {6}) '"$2"' //; s/  .*//; s/\[[^]]*\]//g; s/ \| /|/g
            s/ [^|]*//g; s/\|/ /g; p; d; }' \
        -e 's/^  ([a-z][a-z-]*)  *[a-z].*/\1/p' <<<"$1" | tr ' ' '\n' | grep -x '[a-z][a-z-]*'
}

_cc_sandbox() {
    local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]} help words
    local -a command=("${COMP_WORDS[0]}")
    COMPREPLY=()
    [[ " ${COMP_WORDS[*]:0:COMP_CWORD} " != *" -- "* ]] || return 0
    help=$("${command[@]}" --help 2>/dev/null)
    if ((COMP_CWORD > 1)) &&
        _cc_sandbox_commands "$help" "${command[0]##*/}" | grep -qxF -- "${COMP_WORDS[1]}"; then
        command+=("${COMP_WORDS[1]}")
        help=$("${command[@]}" --help 2>/dev/null)
    fi
    if [[ $word == -* ]]; then
        words=$(grep -v '^Example' <<<"$help" | grep -o -E -- '--[a-z][a-z0-9-]*')
    elif [[ $before == --* && $before != *[^a-z0-9-]* ]]; then
        words=$(grep -o -E -- "$before [a-z-]+(\|[a-z-]+)+" <<<"$help" | cut -d ' ' -f 2 | tr '|' ' ')
    elif ((COMP_CWORD == ${#command[@]})); then
        words=$(_cc_sandbox_commands "$help" "${command[0]##*/}${command[1]:+ ${command[1]}}")
    fi
    # shellcheck disable=SC2207 # The words have no spaces, and zsh has no mapfile.
    COMPREPLY=($(compgen -W "${words:-}" -- "$word" | sort -u))
}

complete -o default -F _cc_sandbox cc-sandbox cc-broker cc-launch cc-verify cc-attest
