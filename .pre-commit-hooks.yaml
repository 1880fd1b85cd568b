- id: beanpole-validate
  name: beanpole validate
  description: Check Beanstalk option files, cron.yaml and the Procfile.
  entry: beanpole validate --applications
  require_serial: true
  language: python
  files: (^|/)(\.ebextensions/[^/]+\.config|(cron|env|options)\.yaml|Procfile)$
