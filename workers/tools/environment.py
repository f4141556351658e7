"""The variables that tools get."""

import sys
from collections.abc import Sequence

from agenttrace.graph.machine.snapshot import Claim
from agenttrace.plan.models import param_variable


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


def host_command(sources: Sequence[str], folder: str = "tools") -> list[str]:
    # Unbuffered, for what extensions in C print.
    return [sys.executable, "-P", "-u", "-m", f"agenttrace.workers.{folder}.host", *sources]
