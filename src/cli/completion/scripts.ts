// Each script calls the installed sshwhy for every completion, so a saved copy does not go stale. The response's first
// line is `words`, `files` or `folders`; each further line is a word, a tab and its description.

const BASH = `_sshwhy() {
  local kind word rest
  COMPREPLY=()
  {
    read -r kind
    while IFS=$'\\t' read -r word rest; do
      printf -v word %q "$word"
      COMPREPLY+=("\${word//\\\\,/,}")
    done
  } < <(command sshwhy __complete -- "\${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
  case $kind in
    files) compopt -o default 2>/dev/null ;;
    folders) compopt -o dirnames 2>/dev/null ;;
  esac
  return 0
}
# Bash 3 on macOS has no compopt, so it always falls back to file completion.
if type compopt >/dev/null 2>&1; then complete -F _sshwhy sshwhy; else complete -o default -F _sshwhy sshwhy; fi
`;

const ZSH = `#compdef sshwhy
_sshwhy() {
  local -a answer described
  answer=("\${(@f)$(command sshwhy __complete -- "\${(@Q)words[2,CURRENT-1]}" "\${(Q)PREFIX}" 2>/dev/null)}")
  compset -P 1 '--*='
  case $answer[1] in
    files) _files ;;
    folders) _files -/ ;;
    words)
      local line
      for line in "\${(@)answer[2,-1]}"; do described+=("\${\${line//:/\\\\:}/$'\\t'/:}"); done
      _describe sshwhy described
      ;;
  esac
}
if [[ $funcstack[1] == _sshwhy ]]; then _sshwhy "$@"; else compdef _sshwhy sshwhy; fi
`;

const FISH = `function __sshwhy_complete
    set -l before (commandline -opc)
    set -e before[1]
    set -l current (commandline -ct)
    set -l answer (command sshwhy __complete -- $before "$current" 2>/dev/null)
    set -l flag (string match -r -- '^--[^=]+=' "$current")
    set -l value (string replace -r -- '^--[^=]+=' '' "$current")
    set -l kind $answer[1]
    set -e answer[1]
    switch "$kind"
        case files
            set answer (__fish_complete_path "$value")
        case folders
            set answer (__fish_complete_directories "$value")
    end
    string join \\n -- "$flag"$answer
end
complete -c sshwhy -f -a '(__sshwhy_complete)'
`;

export const COMPLETION_SCRIPTS = { bash: BASH, zsh: ZSH, fish: FISH };
export type CompletionShell = keyof typeof COMPLETION_SCRIPTS;
