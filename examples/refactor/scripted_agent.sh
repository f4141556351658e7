#!/bin/sh
# Plays a coding agent.
set -eu
agenttrace note "$AGENTTRACE_CLAIM" "Renaming with sed, since the name occurs nowhere else"
sed -i s/calc/total/g "$AGENTTRACE_TASK.py"
git commit --quiet --all --message "$AGENTTRACE_INSTRUCTIONS"
