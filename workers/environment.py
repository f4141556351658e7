"""The variables that tools get."""

import sys
from collections.abc import Mapping, Sequence

from agenttrace.graph.machine.snapshot import Claim
from agenttrace.graph.plan.models import param_variable

# The fleet's credentials and settings, and what an outer task would pass on to an inner fleet's.
_WITHHELD = (
    "AGENTTRACE_BLOBS",
    "AGENTTRACE_BROKER_URL",
    "AGENTTRACE_CHECKPOINT",
    "AGENTTRACE_FLOWER_",
    "AGENTTRACE_GRAPH_URL",
    "AGENTTRACE_INPUT",
    "AGENTTRACE_PARAM_",
    "AGENTTRACE_READY_FILE",
    "AGENTTRACE_RESULT",
    "AGENTTRACE_S3_",
    "AGENTTRACE_TOKEN",
    "AGENTTRACE_URL",
    "AGENTTRACE_WEBHOOK_",
)


def inherited(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environment.items() if not name.startswith(_WITHHELD)}


def of_task(claim: Claim) -> dict[str, str]:
    return {
        **claim.spec.env,
        **{param_variable(name): value for name, value in claim.run.params.items()},
        "AGENTTRACE_RUN": claim.run.id,
        "AGENTTRACE_TASK": claim.id,
        "AGENTTRACE_ATTEMPT": str(claim.attempt.number),
        "AGENTTRACE_IDEMPOTENCY_KEY": claim.idempotency_key,
        "AGENTTRACE_FENCE": str(claim.fence),
    }


def host_command(sources: Sequence[str]) -> list[str]:
    # Unbuffered, for what extensions in C print.
    return [sys.executable, "-P", "-u", "-m", "agenttrace.workers.tool_host", *sources]
