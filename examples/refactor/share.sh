#!/bin/sh
# Two agents take one task each, in a git worktree of their own.
set -eu
cd "$(dirname "$0")"
agent=${AGENT:-"sh '$PWD/scripted_agent.sh'"}

git -C project init --quiet
git -C project config user.name Example
git -C project config user.email example@example.invalid
git -C project add .
git -C project commit --quiet --message 'Before the refactor'
run=$(agenttrace run plan.yaml --detach)

for name in first second; do
    git -C project worktree add --quiet -b $name ../$name
    # Exit 1 is a rejected attempt, which is worth another try.
    until agenttrace claim "$run" --agent $name --cwd $name --wait --exec "$agent"; do
        [ $? = 1 ] || break
    done &
done
wait
agenttrace wait "$run"
