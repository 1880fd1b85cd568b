"""The dashboard, and the alarms that call for a person."""

from typing import Any

from aws_cdk import Aws, Duration
from aws_cdk import aws_autoscaling as autoscaling
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_cloudwatch_actions as actions
from aws_cdk import aws_iam as iam
from aws_cdk import aws_sns as sns
from aws_cdk import aws_sqs as sqs
from constructs import Construct

from beanpole.config import QUEUE_METRIC, Options
from beanpole.tier.metrics import DIMENSION, NAMESPACE, Metric

MINUTE = Duration.minutes(1)
BACKLOG_SECONDS = 900
"""How long a message may wait, beyond the time that its job may take."""
LATE_TICK_SECONDS = 180
"""A change of leader, or the standby's minute between runs, stays well below this."""

_STATISTICS = {
    Metric.JOB_DURATION: "Average",
    Metric.QUEUE_WAIT: "Average",
    Metric.APPLICATION_HEALTHY: "Minimum",
    Metric.PAUSED: "Maximum",
    Metric.CRON_LATENESS: "Maximum",
}


def tier_metric(tier_name: str, metric: Metric, **props: Any) -> cloudwatch.Metric:
    """Return one of the daemon's metrics, by the minute unless `props` say otherwise."""
    defaults: dict[str, Any] = {"period": MINUTE, "statistic": _STATISTICS.get(metric, "Sum")}
    return cloudwatch.Metric(
        namespace=NAMESPACE,
        metric_name=metric.value,
        dimensions_map={DIMENSION: tier_name},
        **defaults | props,
    )


def group_metric(
    group: autoscaling.IAutoScalingGroup, name: str, statistic: str, minutes: int = 1
) -> cloudwatch.Metric:
    """Return a metric of the group itself ("Group..."), or of its instances taken together."""
    return cloudwatch.Metric(
        namespace="AWS/AutoScaling" if name.startswith("Group") else "AWS/EC2",
        metric_name=name,
        dimensions_map={"AutoScalingGroupName": group.auto_scaling_group_name},
        statistic=statistic,
        period=Duration.minutes(minutes),
    )


def trigger_metric(
    group: autoscaling.IAutoScalingGroup, queue: sqs.IQueue, options: Options, minutes: int
) -> cloudwatch.Metric:
    """Return the metric that MeasureName and Statistic name."""
    if options.measure_name == QUEUE_METRIC:
        period = Duration.minutes(minutes)
        return queue.metric(QUEUE_METRIC, statistic=options.statistic, period=period)
    return group_metric(group, options.measure_name, options.statistic, minutes)


class Monitoring(Construct):
    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        group: autoscaling.IAutoScalingGroup,
        queue: sqs.IQueue,
        dead_letter_queue: sqs.IQueue | None,
        options: Options,
        tier_name: str,
        has_cron: bool,
        topic: sns.ITopic | None = None,
    ) -> None:
        super().__init__(scope, id)
        self.topic = self._notifications(options, topic)
        self.alarms: list[cloudwatch.Alarm] = []

        if dead_letter_queue:
            self._alarm(
                "DeadLetters",
                "Messages used up their tries. `beanpole dlq list` shows why.",
                dead_letter_queue.metric_approximate_number_of_messages_visible(period=MINUTE),
                above=0,
            )
        self._alarm(
            "OldestMessage",
            "A message has been on the queue too long. `beanpole status` shows the fleet.",
            queue.metric_approximate_age_of_oldest_message(period=MINUTE),
            above=min(BACKLOG_SECONDS + options.inactivity_timeout, options.retention_period // 2),
        )
        # Silence is a fault in the next two, but not before the group exists. So each takes its
        # points from a metric of the group, where treating missing data as bad would fire on
        # the first deploy.
        self._alarm(
            "UnhealthyApplication",
            "For five minutes, an application was failing or no daemon reported. See the logs.",
            cloudwatch.MathExpression(
                expression="IF(size > 0, 1 - FILL(healthy, 0), 0)",
                using_metrics={
                    "size": group_metric(group, "GroupDesiredCapacity", "Minimum"),
                    "healthy": tier_metric(tier_name, Metric.APPLICATION_HEALTHY),
                },
                period=MINUTE,
                label="Unhealthy",
            ),
            above=0,
            periods=5,
        )
        if has_cron:
            self._alarm(
                "MissedCron",
                "A periodic task is overdue, or nothing leads. `beanpole cron list` shows which.",
                cloudwatch.MathExpression(
                    expression=f"IF(minutes >= 4, FILL(lateness, {2 * LATE_TICK_SECONDS}), 0)",
                    using_metrics={
                        "minutes": group_metric(group, "GroupDesiredCapacity", "SampleCount", 5),
                        "lateness": tier_metric(
                            tier_name, Metric.CRON_LATENESS, period=Duration.minutes(5)
                        ),
                    },
                    period=Duration.minutes(5),
                    label="Seconds overdue",
                ),
                above=LATE_TICK_SECONDS,
            )

        self.dashboard = cloudwatch.Dashboard(
            self,
            "Dashboard",
            default_interval=Duration.hours(3),
            widgets=[
                [cloudwatch.AlarmStatusWidget(alarms=self.alarms, width=24, height=2)],
                _graphs(group, queue, dead_letter_queue, options, tier_name),
            ],
        )

    def _alarm(
        self, id: str, description: str, metric: cloudwatch.IMetric, above: int, periods: int = 1
    ) -> None:
        alarm = cloudwatch.Alarm(
            self,
            id,
            alarm_description=description,
            metric=metric,
            comparison_operator=cloudwatch.ComparisonOperator.GREATER_THAN_THRESHOLD,
            threshold=above,
            evaluation_periods=periods,
            treat_missing_data=cloudwatch.TreatMissingData.NOT_BREACHING,
        )
        if self.topic:
            alarm.add_alarm_action(actions.SnsAction(self.topic))
        self.alarms.append(alarm)

    def _notifications(self, options: Options, topic: sns.ITopic | None) -> sns.ITopic | None:
        if not topic and options.notification_topic_arn:
            topic = sns.Topic.from_topic_arn(self, "Topic", options.notification_topic_arn)
        if not topic and (options.notification_endpoint or options.notification_topic_name):
            topic = sns.Topic(
                self, "Topic", topic_name=options.notification_topic_name, enforce_ssl=True
            )
            # The TLS-only policy takes the place of the default one, which let CloudWatch in.
            topic.add_to_resource_policy(
                iam.PolicyStatement(
                    principals=[iam.ServicePrincipal("cloudwatch.amazonaws.com")],
                    actions=["sns:Publish"],
                    resources=[topic.topic_arn],
                    conditions={"StringEquals": {"aws:SourceAccount": Aws.ACCOUNT_ID}},
                )
            )
        if topic and options.notification_endpoint:
            sns.Subscription(
                self,
                "Subscription",
                topic=topic,
                endpoint=options.notification_endpoint,
                protocol=sns.SubscriptionProtocol[
                    options.notification_protocol.upper().replace("-", "_")
                ],
            )
        return topic


def _graphs(
    group: autoscaling.IAutoScalingGroup,
    queue: sqs.IQueue,
    dead_letter_queue: sqs.IQueue | None,
    options: Options,
    tier_name: str,
) -> list[cloudwatch.IWidget]:
    def ours(metric: Metric, label: str, **props: Any) -> cloudwatch.Metric:
        return tier_metric(tier_name, metric, label=label, **props)

    def visible(source: sqs.IQueue, label: str) -> cloudwatch.Metric:
        return source.metric_approximate_number_of_messages_visible(label=label, period=MINUTE)

    in_service = group_metric(group, "GroupInServiceInstances", "Average")
    graphs: dict[str, list[cloudwatch.IMetric]] = {
        "Messages": [
            visible(queue, "Waiting"),
            queue.metric_approximate_number_of_messages_not_visible(
                label="In flight", period=MINUTE
            ),
            *([visible(dead_letter_queue, "Dead letters")] if dead_letter_queue else []),
        ],
        "Jobs a minute": [
            ours(Metric.JOBS_DONE, "Done"),
            ours(Metric.JOBS_FAILED, "Failed"),
            ours(Metric.JOBS_EXPIRED, "Expired"),
        ],
        "Seconds on the queue": [
            ours(Metric.QUEUE_WAIT, "Mean wait"),
            ours(Metric.QUEUE_WAIT, "Longest wait", statistic="Maximum"),
            queue.metric_approximate_age_of_oldest_message(label="Oldest message", period=MINUTE),
        ],
        "Seconds a job": [
            ours(Metric.JOB_DURATION, "Mean"),
            ours(Metric.JOB_DURATION, "Longest", statistic="Maximum"),
        ],
        "Instances": [
            group_metric(group, "GroupDesiredCapacity", "Average"),
            in_service,
        ],
        "Slots": [
            ours(Metric.BUSY_SLOTS, "Busy"),
            cloudwatch.MathExpression(
                expression=f"instances * {options.http_connections}",
                using_metrics={"instances": in_service},
                period=MINUTE,
                label="In service",
            ),
        ],
        options.measure_name: [trigger_metric(group, queue, options, options.period)],
        "State (1 is yes)": [
            ours(Metric.APPLICATION_HEALTHY, "Every application healthy"),
            ours(Metric.PAUSED, "Paused"),
        ],
    }
    return [
        cloudwatch.GraphWidget(
            title=title,
            left=metrics,
            left_y_axis=cloudwatch.YAxisProps(min=0, show_units=False),
            width=12,
        )
        for title, metrics in graphs.items()
    ]
