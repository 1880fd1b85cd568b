"""The `metric_*` methods of a tier."""

from typing import Any

from aws_cdk import aws_cloudwatch as cloudwatch

from beanpole.stacks.monitoring import tier_metric
from beanpole.tier.metrics import Metric


class TierMetrics:
    """Each takes `cloudwatch.Metric`'s own options. The period defaults to one minute."""

    tier_name: str

    def metric(self, name: str, **props: Any) -> cloudwatch.Metric:
        """One of the daemon's metrics, by its name in CloudWatch."""
        return tier_metric(self.tier_name, Metric(name), **props)

    def metric_jobs_done(self, **props: Any) -> cloudwatch.Metric:
        """Jobs answered with 200. Default: Sum."""
        return self.metric(Metric.JOBS_DONE, **props)

    def metric_jobs_failed(self, **props: Any) -> cloudwatch.Metric:
        """Tries that failed. Default: Sum."""
        return self.metric(Metric.JOBS_FAILED, **props)

    def metric_jobs_expired(self, **props: Any) -> cloudwatch.Metric:
        """Messages deleted for being older than RetentionPeriod. Default: Sum."""
        return self.metric(Metric.JOBS_EXPIRED, **props)

    def metric_job_duration(self, **props: Any) -> cloudwatch.Metric:
        """Seconds that a job took. Default: Average."""
        return self.metric(Metric.JOB_DURATION, **props)

    def metric_queue_wait(self, **props: Any) -> cloudwatch.Metric:
        """Seconds from sending a message to its first try. Default: Average."""
        return self.metric(Metric.QUEUE_WAIT, **props)

    def metric_busy_slots(self, **props: Any) -> cloudwatch.Metric:
        """Jobs running at once. Default: Sum, which over one minute is the whole fleet's."""
        return self.metric(Metric.BUSY_SLOTS, **props)

    def metric_application_healthy(self, **props: Any) -> cloudwatch.Metric:
        """1 or 0 from each instance. Default: Minimum."""
        return self.metric(Metric.APPLICATION_HEALTHY, **props)

    def metric_paused(self, **props: Any) -> cloudwatch.Metric:
        """1 while the tier is paused. Default: Maximum."""
        return self.metric(Metric.PAUSED, **props)

    def metric_cron_lateness(self, **props: Any) -> cloudwatch.Metric:
        """Seconds by which a periodic task is overdue. Default: Maximum."""
        return self.metric(Metric.CRON_LATENESS, **props)
