# Bash completion for hangtrap. Commands and options come from its own --help.

_hangtrap_offer() {
    mapfile -t COMPREPLY < <(compgen "$@" -- "$cur")
}

_hangtrap() {
    local cur prev words cword split help i
    _init_completion -s || return
    local program=$1 command=${words[1]}

    if ((cword == 1)) || [[ $command == help ]]; then
        _hangtrap_offer -W "$("$program" --help | awk '/^  [a-z]/ { print $1 }') --help --version"
        return
    fi

    if [[ $command == run ]]; then
        for ((i = 2; i < COMP_CWORD; i++)); do
            if [[ ${COMP_WORDS[i]} == -- ]]; then
                _command_offset $((i + 1))
                return
            fi
        done
    fi

    help=$("$program" help "$command" 2>/dev/null) || return
    if [[ $prev == --format ]]; then
        _hangtrap_offer -W 'text json dot html'
    elif [[ $prev == --dir || $prev == --sysroot ]]; then
        _filedir -d
    elif [[ $prev == --timeout || $prev == --wait ]] || $split; then
        return
    elif [[ $cur == -* ]]; then
        _hangtrap_offer -W "$(grep -oE -- '--[a-z][-a-z]+' <<<"$help" | sort -u) --help"
    elif [[ $command == run ]]; then
        _hangtrap_offer -c
    elif [[ $help == *PATH* ]]; then
        _filedir
    fi
}

complete -F _hangtrap hangtrap
