"""The alarms and schedules that size the fleet. docs/scaling.md gives the rules in words.

In metric math, a missing point counts as 0 in arithmetic and in comparing two series, and IF gives
no point where its condition has none. Each expression here leans on one rule or the other.
"""

import math
from collections.abc import Mapping
from datetime import UTC, datetime

from aws_cdk import Duration
from aws_cdk import aws_autoscaling as autoscaling
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_cloudwatch_actions as actions
from aws_cdk import aws_sqs as sqs
from constructs import Construct

from beanpole.config import QUEUE_METRIC, Options
from beanpole.daemon.capacity import FULL
from beanpole.stacks.monitoring import group_metric, tier_metric, trigger_metric
from beanpole.tier.metrics import Metric

Comparison = cloudwatch.ComparisonOperator

DEPTH_MINUTES = 3
IDLE_MINUTES = 5
"""The shortest idle period: long enough that a queue metric which is late still has a point."""
ALARM_LIMIT_MINUTES = 1440
"""CloudWatch's limit on an alarm's periods, added up."""
WARMUP_SECONDS = 180
"""The shortest warm-up: before that, the alarms have not seen the new instance at work."""
EVERY_INSTANCE = 1_000_000
PEAK_FILL = 0.8
"""The share of a shrunken fleet's slots that the recent peak may fill."""
REMOVALS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32, 48, 64, 96, 128, 256, 512, 1024)
"""The steps of the idle policy; Auto Scaling allows twenty."""


class Scaling(Construct):
    """Two alarms add instances, as the leader does. Only the idle alarm removes any."""

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        group: autoscaling.AutoScalingGroup,
        queue: sqs.IQueue,
        options: Options,
        tier_name: str,
    ) -> None:
        super().__init__(scope, id)
        self._group, self._queue, self._options, self._tier = group, queue, options, tier_name
        minimums = [options.min_size, *(action.min_size for action in options.scheduled_actions)]
        self._floor = min(size for size in minimums if size is not None)
        self.alarms: list[cloudwatch.Alarm] = []

        self._scale_out_on_load()
        self._scale_out_on_depth()
        self._scale_in()
        for action in options.scheduled_actions:
            autoscaling.CfnScheduledAction(
                self,
                f"Schedule{action.name}",
                auto_scaling_group_name=group.auto_scaling_group_name,
                start_time=_timestamp(action.start_time),
                end_time=_timestamp(action.end_time),
                recurrence=action.recurrence,
                min_size=action.min_size,
                max_size=action.max_size,
                desired_capacity=action.desired_capacity,
            )

    def _scale_out_on_load(self) -> None:
        options = self._options
        if options.measure_name == QUEUE_METRIC:
            minutes = options.period
            metric = self._unless_stalled("waiting", {"waiting": self._load(minutes)}, minutes)
        else:
            minutes = max(options.period, 1 if options.monitoring_interval == "1 minute" else 5)
            metric = self._load(minutes)
        self._add(
            "Load",
            f"{options.measure_name} is high: adds instances.",
            metric,
            Comparison.GREATER_THAN_THRESHOLD,
            threshold=self._over(minutes, options.upper_threshold),
            periods=self._breach_periods(minutes),
            steps={0: options.upper_breach_scale_increment},
        )

    def _scale_out_on_depth(self) -> None:
        options, queue = self._options, self._queue
        threshold = options.queue_depth_threshold
        metrics = {
            "waiting": queue.metric_approximate_number_of_messages_visible(),
            "size": group_metric(self._group, "GroupDesiredCapacity", "Maximum"),
        }
        backlog = "waiting"
        if queue.fifo:
            # Messages that wait for their group, not for a slot, are no reason to grow.
            metrics["in_flight"] = queue.metric_approximate_number_of_messages_not_visible()
            backlog += f" * IF(in_flight >= size * {FULL * options.http_connections:g}, 1, 0)"
        # An empty fleet is woken by a single message.
        backlog = f"IF(FILL(size, REPEAT) > 0, {backlog}, {threshold})"
        self._add(
            "QueueDepth",
            "Messages are waiting, and the tier is neither paused nor failing: adds instances.",
            self._unless_stalled(backlog, metrics, minutes=1),
            Comparison.GREATER_THAN_OR_EQUAL_TO_THRESHOLD,
            threshold=threshold,
            periods=DEPTH_MINUTES,
            steps={0: options.queue_depth_increment},
        )

    def _scale_in(self) -> None:
        options, queue, group = self._options, self._queue, self._group
        minutes = max(options.period, IDLE_MINUTES)
        smallest = group_metric(group, "GroupDesiredCapacity", "Minimum", minutes)
        largest = group_metric(group, "GroupDesiredCapacity", "Maximum", minutes)

        # The instances that the load needs, if spread to halfway between the two thresholds.
        low = self._over(minutes, options.lower_threshold)
        metrics = {"load": self._load(minutes)}
        spread = "0"  # Removing instances does not raise a total.
        if options.statistic != "Sum" and options.measure_name != QUEUE_METRIC:
            metrics["largest"] = largest
            middle = (options.lower_threshold + options.upper_threshold) / 2
            spread = f"IF(load * largest < {low}, 0, CEIL(load * largest / {middle}))"
        # Basic monitoring runs up to ten minutes late; the other metrics must not wait for it.
        for_load = _expression(
            f"FILL(IF(load <= {low}, {spread}, {EVERY_INSTANCE}), REPEAT)", metrics, minutes
        )

        # The counts are samples, which short jobs slip between; an empty fleet must not follow.
        for_queue = _expression(
            "CEIL((waiting + in_flight + IF(received > 0, 1, 0))"
            f" / {PEAK_FILL * options.http_connections:g})",
            {
                "waiting": queue.metric_approximate_number_of_messages_visible(),
                "in_flight": queue.metric_approximate_number_of_messages_not_visible(),
                "received": queue.metric_number_of_messages_received(),
            },
            minutes,
        )
        needed = _expression(
            "IF(for_load > for_queue, for_load, for_queue)",
            {"for_load": for_load, "for_queue": for_queue},
            minutes,
        )
        # An alarm acts every minute, so twice before the metrics show its first action. It removes
        # half of what is spare, and rests once the size has changed. Neither care is needed
        # where the group's minimum stops the repeats.
        half = "IF(largest > smallest, 0, (smallest - needed) / 2)"
        removable = _expression(
            f"IF(needed > {self._floor}, {half}, smallest - {self._floor})",
            {"needed": needed, "smallest": smallest, "largest": largest},
            minutes,
        )

        most = REMOVALS[-1]
        if options.is_set(Options.lower_breach_scale_increment):
            most = -options.lower_breach_scale_increment
        self._add(
            "Idle",
            f"{options.measure_name} is low and slots are spare: removes instances.",
            removable,
            Comparison.GREATER_THAN_OR_EQUAL_TO_THRESHOLD,
            threshold=1,
            periods=self._breach_periods(minutes),
            steps={min(count, most) - 1: -min(count, most) for count in REMOVALS},
        )

    def _load(self, minutes: int) -> cloudwatch.IMetric:
        return trigger_metric(self._group, self._queue, self._options, minutes)

    def _unless_stalled(
        self, backlog: str, metrics: Mapping[str, cloudwatch.IMetric], minutes: int
    ) -> cloudwatch.IMetric:
        """Return `backlog`, or 0 while the tier is paused or every application is down."""
        period = Duration.minutes(minutes)
        state = {
            name: tier_metric(self._tier, metric, statistic="Maximum", period=period)
            for name, metric in [("healthy", Metric.APPLICATION_HEALTHY), ("paused", Metric.PAUSED)]
        }
        # The outer IF keeps FILL from making up a point for a minute that SQS has yet to report.
        text = f"IF(waiting > 0, {backlog} * FILL(healthy, 1) * (1 - FILL(paused, 0)), 0)"
        return _expression(text, {**metrics, **state}, minutes)

    def _over(self, minutes: int, threshold: float) -> float:
        """Return a threshold as it applies to a period that had to be made longer."""
        stretched = self._options.statistic == "Sum" and minutes != self._options.period
        return threshold * minutes / self._options.period if stretched else threshold

    def _breach_periods(self, minutes: int) -> int:
        breach = self._options.period * self._options.evaluation_periods
        return min(math.ceil(breach / minutes), ALARM_LIMIT_MINUTES // minutes)

    def _add(
        self,
        id: str,
        description: str,
        metric: cloudwatch.IMetric,
        comparison: Comparison,
        *,
        threshold: float,
        periods: int,
        steps: Mapping[int, int],
    ) -> None:
        """Add an alarm and its policy. `steps` maps a distance past the threshold to a change."""
        if not any(steps.values()):
            return
        policy = autoscaling.StepScalingAction(
            self,
            f"{id}Policy",
            auto_scaling_group=self._group,
            adjustment_type=autoscaling.AdjustmentType.CHANGE_IN_CAPACITY,
            estimated_instance_warmup=Duration.seconds(max(self._options.cooldown, WARMUP_SECONDS)),
            metric_aggregation_type=autoscaling.MetricAggregationType.MINIMUM,
        )
        bounds = list(steps)
        for lower, upper in zip(bounds, [*bounds[1:], None], strict=True):
            policy.add_adjustment(adjustment=steps[lower], lower_bound=lower, upper_bound=upper)
        alarm = cloudwatch.Alarm(
            self,
            f"{id}Alarm",
            alarm_description=description,
            metric=metric,
            comparison_operator=comparison,
            threshold=threshold,
            evaluation_periods=periods,
            treat_missing_data=cloudwatch.TreatMissingData.NOT_BREACHING,
        )
        alarm.add_alarm_action(actions.AutoScalingAction(policy))
        self.alarms.append(alarm)


def _expression(
    text: str, metrics: Mapping[str, cloudwatch.IMetric], minutes: int
) -> cloudwatch.MathExpression:
    """The period is also forced on `metrics`: an alarm's metrics must all share one."""
    return cloudwatch.MathExpression(
        expression=text, using_metrics=metrics, period=Duration.minutes(minutes)
    )


def _timestamp(moment: datetime | None) -> str | None:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ") if moment else None
