name: release
goal: Build a version, publish it, wait for CI, deploy it, and roll it back if it is not healthy
params:
  version: {description: such as 1.5}
  server: http://127.0.0.1:8801
defaults: {timeout: 1m}
on_failure: undo

tasks:
  - id: build
    effect: idempotent
    run: echo "app $AGENTTRACE_PARAM_VERSION" > "app-$AGENTTRACE_PARAM_VERSION.txt"
    outputs: ["app-${version}.txt"]

  - id: publish
    needs: build
    effect: external
    run: sh ask.sh packages --data-binary "@app-$AGENTTRACE_PARAM_VERSION.txt"
    reconcile: sh ask.sh packages  # says done or absent
    verify: test "$(sh ask.sh packages)" = done

  - id: ci
    needs: publish
    effect: none
    stop_on_error: true
    run: |
      case $(sh ask.sh ci) in
        passed) exit 0 ;;
        pending) exit 75 ;;  # not yet: no worker is held meanwhile
        *) exit 1 ;;
      esac
    backoff: 500ms
    deadline: 1h

  - id: deploy
    needs: ci
    effect: external
    approval: true
    signal_urls: health
    run: sh ask.sh deployments --data "$AGENTTRACE_SIGNAL_URL_HEALTH"  # where to report
    reconcile: sh ask.sh deployments
    verify: test "$(sh ask.sh deployments)" = done
    undo:
      run: sh ask.sh rollbacks --data ''
      reconcile: sh ask.sh rollbacks

  - id: healthy
    needs: deploy
    wait: {signal: health}
    deadline: 1h
    verify: {result: {const: ok}}
