# Completion for agentbox in fish.
function __agentbox_complete
    set -l words (commandline -opc)
    set -l current (commandline -ct | string unescape)
    set -l program $words[1]
    set -e words[1]
    $program completion fish --complete -- $words "$current" 2>/dev/null
end

complete -c agentbox -f -a '(__agentbox_complete)'
