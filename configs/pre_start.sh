# shellcheck shell=bash
# bash sources this in the box before each session, so the agent gets what it exports.
# It also runs once before an agent is installed, where the project is not mounted.

#export GOPRIVATE='git.example.com/*'
#export NODE_OPTIONS=--max-old-space-size=4096
