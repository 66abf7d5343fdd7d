"""Stop conditions, budgets and loop detection for AI agents that run unattended."""

from governor._alerts.webhook import Webhook
from governor._conditions.budget import Budget
from governor._conditions.contract import Condition
from governor._conditions.deadline import Deadline
from governor._conditions.kill_switch import KillSwitch
from governor._conditions.loop_detector import LoopDetector
from governor._conditions.max_iterations import MaxIterations
from governor._conditions.predicates import stop_when, suspect_when
from governor._conditions.repeated_failure import RepeatedFailure
from governor._conditions.stall import Stall
from governor._conditions.wrap_up import WrapUp
from governor._config.policy_file import load_policy
from governor._escalation.classifier import Classification, Classifier, ClassifierError, Thresholds
from governor._escalation.scaledown import ScaleDown
from governor._escalation.supervise import supervise
from governor._pricing.table import refresh_prices
from governor._runtime.governor import Governor
from governor._runtime.listing import RunInfo
from governor._runtime.run import Run, SyncRun, current_run
from governor._stores.contract import Balance
from governor._transcripts.reader import RecordedRun, TranscriptError, read_runs
from governor._values.errors import ApprovalError, PermanentError, Stopped, StoreError
from governor._values.outcome import Outcome, Status
from governor._values.step import Step, ToolCall, Usage
from governor._values.verdict import Verdict

__all__ = [
    "ApprovalError",
    "Balance",
    "Budget",
    "Classification",
    "Classifier",
    "ClassifierError",
    "Condition",
    "Deadline",
    "Governor",
    "KillSwitch",
    "LoopDetector",
    "MaxIterations",
    "Outcome",
    "PermanentError",
    "RecordedRun",
    "RepeatedFailure",
    "Run",
    "RunInfo",
    "ScaleDown",
    "Stall",
    "Status",
    "Step",
    "Stopped",
    "StoreError",
    "SyncRun",
    "Thresholds",
    "ToolCall",
    "TranscriptError",
    "Usage",
    "Verdict",
    "Webhook",
    "WrapUp",
    "current_run",
    "load_policy",
    "read_runs",
    "refresh_prices",
    "stop_when",
    "supervise",
    "suspect_when",
]
