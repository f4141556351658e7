name: nightly
goal: Pack the day's uploads, if there are enough to be worth it
params:
  least: {type: integer, default: 1, description: how many uploads are worth packing}
defaults: {effect: idempotent, stop_on_error: true}

tasks:
  - id: count
    effect: none
    run: find uploads -type f | wc -l > "$AGENTTRACE_RESULT"

  - id: pack
    needs: count
    if: test "$(cat "$AGENTTRACE_RESULT")" -ge "$AGENTTRACE_PARAM_LEAST"
    run: tar -cf "$AGENTTRACE_RUN.tar" uploads
    verify: tar -df "$AGENTTRACE_RUN.tar"

  - id: clear
    needs: pack
    run: tar -tf "$AGENTTRACE_RUN.tar" | grep -v '/$' | tr '\n' '\0' | xargs -0 rm -f --

  - id: report
    needs_any: [count, clear]  # so it also runs on a night with nothing to pack
    run: cp "$AGENTTRACE_INPUT" "$AGENTTRACE_RUN.json"
