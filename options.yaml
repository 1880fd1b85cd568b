# yaml-language-server: $schema=schemas/options.json
# The sample worker's options, in Beanstalk's own format. docs/options.md lists them all.
option_settings:
  aws:elasticbeanstalk:sqsd:
    HttpPath: /
    HttpConnections: 10
    MaxRetries: 3
  aws:autoscaling:asg:
    MinSize: 1
    MaxSize: 4
  aws:autoscaling:trigger:
    MeasureName: CPUUtilization
    LowerThreshold: 30
    UpperThreshold: 70
