# shellcheck shell=bash
# Bash sources this script in the box before each session, so the agent gets the variables that it exports.
# The script also runs once before an agent is installed. The project is not available at that time.

#export GOPRIVATE='git.example.com/*'
#export NODE_OPTIONS=--max-old-space-size=4096
