#!/bin/sh
# Asks one of the services about this version. With --data, it posts.
service=$1
shift
exec curl --fail --silent --show-error "$@" "$AGENTTRACE_PARAM_SERVER/$service/$AGENTTRACE_PARAM_VERSION"
