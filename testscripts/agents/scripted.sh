#!/bin/bash
# This stands in for an agent where a real one would only cost time. It runs each prompt as a shell command, and calls the hooks.
# A prompt that starts with "ask" needs a permission first, and one that fails is an API error.
hook() { jq -nc --arg name "$1" --arg text "$2" '{hook_event_name: $name, prompt: $text, last_assistant_message: $text, tool_name: $text}' | /.agentbox/guest/hook; }
ask() {
	hook PermissionRequest "$1"
	echo 'allow?' >/dev/tty
	read -r answer </dev/tty
	clear_screen >/dev/tty
	hook PostToolUse
	echo "answer: $answer"
}
set_title() { printf '\033]0;%s\a' "$1"; }
clear_screen() { printf '\033[H\033[2J'; }

[[ $1 != --say ]] || { echo "$2" && exit; }
[[ $1 != --resume ]] || echo "resumed after $(wc -l <"$PROMPTS") prompts"
while set_title idle && read -rp '> ' prompt; do
	[[ -n $prompt ]] || continue
	set_title busy
	echo "$prompt" >>"$PROMPTS"
	hook UserPromptSubmit "$prompt"
	[[ $prompt != exit* ]] || eval "$prompt"
	if said=$(eval "$prompt"); then event=Stop; else event=StopFailure; fi
	echo "said: $said"
	hook $event "$said"
done
